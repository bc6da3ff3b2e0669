import pytest

import urfield
from urfield.runs.exports.output import Exported


def test_only_the_options_given_reach_the_function(cli, monkeypatch):
    calls = []

    def export(*arguments, **options):
        calls.append(options)
        return Exported(["one", "two"], ["A note."])

    monkeypatch.setattr(urfield, "export", export)
    done = cli("export", "R", "--format", "maps", "-o", "m.nc", "--centre=-1,2,3e1", "--draw", 0)
    assert done == (0, "one\ntwo\n", "A note.\n")
    assert calls == [{"draw": 0, "centre": [-1, 2, 30]}]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("maps", "--radii", "10;20"), "--radii takes numbers"),
        (("arviz", "--resolution", 64), "takes no `resolution`"),
        (("arviz",), "holds no run"),
    ],
)
def test_a_mistake_is_a_message(cli, options, message):
    done = cli("export", "R", "-o", "out", "--format", *options)
    assert done.status == 2
    assert message in done.err
