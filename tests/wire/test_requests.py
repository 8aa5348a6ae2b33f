from dubito.wire.chat import CHAT
from dubito.wire.objects import raw


def test_one_question_about_two_pictures_is_two_questions():
    def digest(url):
        content = [
            {"type": "text", "text": "What is this?"},
            {"type": "image_url", "image_url": {"url": url}},
        ]
        return CHAT.read_request({"messages": raw([{"role": "user", "content": content}])}, "m").prompt.digest

    assert digest("data:,a") == digest("data:,a") != digest("data:,b")
