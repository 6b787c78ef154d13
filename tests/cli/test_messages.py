"""What the command says of bad input, and when."""

import pytest

from sojourn.cli import build_app, in_option_terms, main


def test_arguments_become_options_but_labels_and_paths_stay(monkeypatch):
    monkeypatch.setattr("sys.argv", ["sojourn", "solve"])
    message = "runs/gamma=1.yaml: The model's state 'low tol=3' is stuck. Give terminal=['end'] or normalize=True."
    wanted = "runs/gamma=1.yaml: The model's state 'low tol=3' is stuck. Give --terminal 'end' or --normalize."
    assert in_option_terms(message, build_app("solve")) == wanted


@pytest.mark.parametrize(
    ("options", "message"),
    [("-o absent/values.csv", "no folder absent"), ("--method best", "'best'"), ("--device cuda", "'cuda'")],
)
def test_bad_options_are_refused_before_the_model_is_read(monkeypatch, capsys, options, message):
    monkeypatch.setattr("sys.argv", ["sojourn", "solve", "missing.sojourn", *options.split()])
    with pytest.raises(SystemExit, match="2"):
        main()
    assert message in capsys.readouterr().err
