"""Generated texts whose topic is their class."""

import numpy as np

TOPIC_WORDS = {
    "Travel": [
        "train",
        "taxi",
        "flight",
        "hotel",
        "airport",
        "railway",
        "luggage",
        "ferry",
        "passport",
        "journey",
    ],
    "Food": [
        "pizza",
        "coffee",
        "sandwich",
        "lunch",
        "bakery",
        "dinner",
        "noodles",
        "salad",
        "cheese",
        "soup",
    ],
    "Software": [
        "licence",
        "server",
        "cloud",
        "database",
        "compiler",
        "hosting",
        "antivirus",
        "backup",
        "app",
        "email",
    ],
}
COMMON_WORDS = [
    "paid",
    "for",
    "the",
    "our",
    "new",
    "monthly",
    "urgent",
    "team",
    "order",
    "receipt",
    "extra",
    "small",
]


def make_topic_texts(row_count, seed=0, topic_words=TOPIC_WORDS, common_words=COMMON_WORDS):
    """Texts of two topic words and three common words, and their topics."""
    rng = np.random.default_rng(seed)
    topics = rng.choice(list(topic_words), row_count).astype(object)
    word_lists = [
        [*rng.choice(topic_words[each], 2), *rng.choice(common_words, 3)] for each in topics
    ]
    return [" ".join(rng.permutation(words)) for words in word_lists], topics


def keep_leading_labels(y_true, label_count):
    return np.where(np.arange(len(y_true)) < label_count, y_true, None)
