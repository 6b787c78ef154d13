"""Remedies in the command's own terms."""

from sojourn.cli import build_app, in_option_terms


def test_arguments_become_options_but_labels_and_paths_stay(monkeypatch):
    monkeypatch.setattr("sys.argv", ["sojourn", "solve"])
    message = "runs/gamma=1.yaml: The model's state 'low tol=3' is stuck. Give terminal=['end'] or normalize=True."
    wanted = "runs/gamma=1.yaml: The model's state 'low tol=3' is stuck. Give --terminal 'end' or --normalize."
    assert in_option_terms(message, build_app("solve")) == wanted
