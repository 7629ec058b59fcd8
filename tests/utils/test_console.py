from sd_cql.utils import console


def test_a_log_file_gets_the_messages_and_time_left_but_no_bar(capsys, monkeypatch):
    now = [0.0]
    monkeypatch.setattr(console.time, "monotonic", lambda: now[0])
    screen = console.Console()
    with screen.progress(-100, 200):
        screen.say(screen.time_left())
        now[0] = 45
        screen.advance(100)
        screen.say(screen.time_left())
    assert screen.transcript == ["?", "01:30"]
    assert tuple(capsys.readouterr()) == ("?\n01:30\n", "")
