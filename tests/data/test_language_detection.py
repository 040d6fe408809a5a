from textlathe.data.language_detection import is_multilingual


def test_one_foreign_text_does_not_make_data_multilingual():
    english = ["where is my card", "refund", "ok", "12345", "", "the app crashes at login"] * 4
    foreign = ["wo ist mein Paket", "no funciona la aplicación", "我的包裹在哪里", "где посылка"]
    assert not is_multilingual(english + foreign[:1])
    assert is_multilingual(english + foreign)
