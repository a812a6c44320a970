"""Tables that must not be silently misread."""

from pathlib import Path

import pytest

from simulst import SimulstError, Term
from simulst.evaluation.manifest import read_manifest
from simulst.evaluation.talks import Segment, group_into_talks
from simulst.glossary import read_glossary

HEADER = "audio,offset,duration,target\n"


@pytest.mark.parametrize("last", ["Three.", '"Three."'])
def test_an_unclosed_quote_in_a_manifest_is_named_with_its_line(tmp_path, last):
    (tmp_path / "m.csv").write_text(f'{HEADER}a.wav,0,1,One.\na.wav,1,1,"Two.\na.wav,2,1,{last}\n')
    with pytest.raises(SimulstError, match=r"line 3: .*unclosed quote"):
        read_manifest(tmp_path / "m.csv")


@pytest.mark.parametrize("text", ['spoken,written\n"a,b\nc,d\n', 'x,y\n"a,b\nc,d\n'])
def test_so_is_one_in_a_glossary(tmp_path, text):
    (tmp_path / "g.csv").write_text(text)
    with pytest.raises(SimulstError, match=r"line 2: .*quote"):
        read_glossary(tmp_path / "g.csv")


def test_a_hash_begins_a_comment_only_where_it_is_no_data(tmp_path):
    (tmp_path / "#2.wav").touch()
    (tmp_path / "m.csv").write_text(f"{HEADER}# A note, with a comma\n#2.wav,0,1,One.\n#a.wav,0,1,Out.\n")
    assert [segment.target for segment in read_manifest(tmp_path / "m.csv")] == ["One."]
    (tmp_path / "g.csv").write_text("written,spoken\n#MeToo,me too\n")
    assert read_glossary(tmp_path / "g.csv") == (Term("#MeToo", "me too"),)


def test_talks_whose_paths_join_to_one_name_get_different_names():
    paths = ["2024/05-talk.wav", "2024-05/talk.wav", "2024-06/talk.wav"]
    assert (
        len({talk.name for talk in group_into_talks(Segment(Path(path), 0, 1, "", "") for path in paths)})
        == 3
    )
