"""The peers on real tables: TF-IDF with a linear SVM, and a random forest, in scikit-learn.

As a program, for timing: python text_script.py TABLE.csv OUT.csv TEXT_COLUMN...
"""

import sys

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC


def build_script_features(frame, text_columns):
    texts = frame[text_columns[0]].fillna("").astype(str)
    for name in text_columns[1:]:
        texts = texts + " " + frame[name].fillna("").astype(str)
    options = {"sublinear_tf": True, "min_df": 2}
    words = TfidfVectorizer(ngram_range=(1, 2), **options).fit_transform(texts)
    characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 4), **options)
    blocks = [normalize(sparse.hstack([words, characters.fit_transform(texts)]))]
    for _, column in frame.drop(columns=text_columns).items():
        if column.dtype.kind in "if":
            blocks.append(0.3 * (2 * column.rank(pct=True) - 1).fillna(0).to_numpy()[:, None])
        elif column.nunique() <= 400:
            blocks.append(0.2 * pd.get_dummies(column).to_numpy(float))
    return sparse.csr_matrix(sparse.hstack([sparse.csr_array(block) for block in blocks]))


def label_with_script(frame, text_columns):
    """A prediction for every row of `frame`, whose column "class" is empty where unknown."""
    X = build_script_features(frame.drop(columns="class"), text_columns)
    is_labelled = frame["class"].notna().to_numpy()
    return LinearSVC(random_state=0).fit(X[is_labelled], frame["class"][is_labelled]).predict(X)


def label_with_forest(frame):
    """As `label_with_script`, with one-hot categories of at most 400 values."""
    from sklearn.ensemble import RandomForestClassifier  # Not a cost of the timed script.

    columns = [
        name
        for name, column in frame.drop(columns="class").items()
        if column.dtype.kind in "if" or column.nunique() <= 400
    ]
    X = pd.get_dummies(frame[columns]).to_numpy(np.float32)
    is_labelled = frame["class"].notna().to_numpy()
    forest = RandomForestClassifier(100, random_state=0)
    return forest.fit(X[is_labelled], frame["class"][is_labelled]).predict(X)


if __name__ == "__main__":
    table = pd.read_csv(sys.argv[1])
    table.assign(predicted=label_with_script(table, sys.argv[3:])).to_csv(sys.argv[2], index=False)
