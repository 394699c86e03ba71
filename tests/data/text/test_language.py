import subprocess
import sys

import pandas as pd
import pytest

from ssdesk.data.text.language import is_plainly_not_english
from tests.shared_data import get_data_path


@pytest.mark.parametrize(
    "texts",
    [
        ["Meine Karte ist gesperrt", "Bitte um Rückruf", "Tisch aus Eiche"],
        ["LIEFERUNG IST LEIDER NOCH NICHT BEI UNS ANGEKOMMEN"],
        ["Je ne trouve pas ma commande", "Colis reçu cassé"],
        ["No puedo entrar en mi cuenta", "Il pacco non è arrivato", "Mijn pakket is kwijt"],
        ["Paczka nie dotarła", "Kargom hâlâ gelmedi", "Tôi muốn đổi hàng"],
        ["Карта заблокирована", "包裹还没到 iPhone", "لم يصل الطلب", "पार्सल नहीं आया"],
        ["", "123", "Where is my parcel?", "Wo ist mein Paket?"],
    ],
)
def test_other_languages_are_detected(texts):
    assert is_plainly_not_english(texts)


@pytest.mark.parametrize(
    "texts",
    [
        [],
        ["", "123", "😀"],
        ["My card is blocked", "I left it at the café", "die cast pour spout", "great 👍"],
        ["TESCO STORES 2933", "CAFÉ DE LA PAIX", "LOS POLLOS EL PASO", "Pret a Manger"],
        ["José de la Cruz", "Jürgen von Müller", "Ludwig van Beethoven"],
        ["DE-4471-ES", "en-123", "10 μF", "POÄNG", "www.example.es/el/su"],
        ["Where is my parcel?"] * 9 + ["Wo ist mein Paket?"],
    ],
)
def test_english_names_and_codes_are_not_detected(texts):
    assert not is_plainly_not_english(texts)


def test_only_the_german_column_of_the_real_tables_is_detected():
    detected_columns = [
        (path.stem, name)
        for path in get_data_path("real").glob("*.csv")
        for name, column in pd.read_csv(path, dtype=str, keep_default_na=False).items()
        if is_plainly_not_english(column.tolist())
    ]
    assert detected_columns == [("german_news", "Text")]


def test_known_models_and_detection_import_no_scientific_library():
    modules = "ssdesk.data.text.known_models, ssdesk.data.text.language"
    script = f"import sys, {modules}; assert 'numpy' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)
