from slugs import slugify


def test_words_are_joined_by_hyphens():
    assert slugify("Hello World") == "hello-world"


def test_punctuation_is_dropped():
    assert slugify("Hello, World!") == "hello-world"


def test_hyphens_are_never_doubled():
    assert slugify(" Top  10 - Tips ") == "top-10-tips"
