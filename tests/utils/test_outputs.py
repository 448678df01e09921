import errno
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sarjax.errors import SarjaxError
from sarjax.utils.outputs import Output, protect_outputs
from tests.helpers import write_files


@pytest.fixture(autouse=True)
def directory(tmp_path, monkeypatch):
    """An empty working directory, with an empty record of checksums."""
    monkeypatch.setenv("SARJAX_CACHE", str(tmp_path / "cache"))
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    return tmp_path / "work"


def write_output(files, *, sidecars=(), inputs=(), overwrite=False):
    """Write `files` as one output. The first is the main file, and the others are its sidecars."""
    path = Path(next(iter(files)))
    with protect_outputs([Output(path, sidecars=sidecars)], inputs, overwrite) as writer, writer.stage(path) as staged:
        write_files(staged.parent, {Path(name).name: text for name, text in files.items()})


def write_directory(files, *, inputs=(), overwrite=False):
    outputs = [Output(Path("chips"), is_directory=True)]
    with protect_outputs(outputs, inputs, overwrite) as writer, writer.stage("chips") as staged:
        write_files(staged, files)


def read_tree(root="."):
    return {path.relative_to(root).as_posix(): path.read_text() for path in Path(root).rglob("*") if path.is_file()}


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.sampled_from(["write", "overwrite", "edit"]), st.sampled_from("abc")), max_size=8))
def test_protect_outputs_replaces_only_contents_that_it_wrote(directory, steps):
    Path("t.csv").unlink(missing_ok=True)
    expected = None
    for action, letter in steps:
        if action == "edit":
            Path("t.csv").write_text(expected := f"edited {letter}")
        elif action == "write" and expected and expected.startswith("edited"):
            with pytest.raises(SarjaxError, match=r"t\.csv: exists.*overwrite=True"):
                write_output({"t.csv": letter})
        else:
            write_output({"t.csv": (expected := letter)}, overwrite=action == "overwrite")
        assert read_tree() == {"t.csv": expected}


def test_protect_outputs_replaces_an_empty_file():
    Path("t.csv").touch()
    write_output({"t.csv": "new"})
    assert read_tree() == {"t.csv": "new"}


def test_protect_outputs_recognises_an_output_in_a_moved_directory():
    write_output({"old/t.csv": "first"})
    shutil.move("old", "new")
    write_output({"new/t.csv": "second"})
    assert read_tree() == {"new/t.csv": "second"}


@pytest.mark.parametrize("link", [Path.symlink_to, Path.hardlink_to])
def test_protect_outputs_never_replaces_an_input(link):
    write_output({"input.csv": "input"})
    link(Path("t.csv"), "input.csv")
    with pytest.raises(SarjaxError, match="is also an input"):
        write_output({"t.csv": "new"}, inputs=["input.csv"], overwrite=True)


def test_protect_outputs_writes_through_a_symbolic_link():
    write_output({"real.csv": "old"})
    Path("link.csv").symlink_to("real.csv")
    write_output({"link.csv": "new"})
    assert Path("link.csv").is_symlink()
    assert Path("real.csv").read_text() == "new"


def test_protect_outputs_keeps_a_file_that_is_edited_while_the_command_runs():
    write_output({"t.csv": "old"})
    with (
        pytest.raises(SarjaxError, match="edited"),
        protect_outputs([Output(Path("t.csv"))], [], False) as writer,
        writer.stage("t.csv") as staged,
    ):
        staged.write_text("new")
        Path("t.csv").write_text("edited")
    assert read_tree() == {"t.csv": "edited"}


def test_protect_outputs_keeps_every_old_file_if_one_write_fails():
    write_output({"a.csv": "old"})
    outputs = [Output(Path("a.csv")), Output(Path("new/b.csv"))]
    with pytest.raises(OSError, match=r"new/b\.csv"), protect_outputs(outputs, [], False) as writer:
        with writer.stage("a.csv") as staged:
            staged.write_text("new")
        with writer.stage("new/b.csv"):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    assert [path.name for path in Path().iterdir()] == ["a.csv"]
    assert Path("a.csv").read_text() == "old"


def test_protect_outputs_refuses_a_locked_output():
    with protect_outputs([Output(Path("t.csv"))], [], False):
        for _ in range(2):  # the first refusal must not release the lock
            with pytest.raises(SarjaxError, match="another process is writing"):
                write_output({"t.csv": "second"}, overwrite=True)


def test_protect_outputs_deletes_a_stale_sidecar():
    write_output({"t.csv": "old", "t_extra.csv": "old extra"}, sidecars=["t_extra.csv"])
    write_output({"t.csv": "new"}, sidecars=["t_extra.csv"])
    assert read_tree() == {"t.csv": "new"}


def test_protect_outputs_keeps_an_edited_sidecar():
    write_files(Path(), {"t_extra.csv": "edited"})
    with pytest.raises(SarjaxError, match=r"t_extra\.csv: exists"):
        write_output({"t.csv": "new"}, sidecars=["t_extra.csv"])


def test_protect_outputs_replaces_the_whole_of_a_directory_that_it_wrote():
    write_directory({"1.tif": "old", "2.tif": "old", "labels.csv": "old"})
    write_directory({"1.tif": "new", "labels.csv": "new"})
    assert read_tree("chips") == {"1.tif": "new", "labels.csv": "new"}


def test_protect_outputs_replaces_subdirectories():
    write_directory({"old/1.tif": "old"})
    write_directory({"new/1.tif": "new"})
    assert [path.name for path in Path("chips").iterdir()] == ["new"]


@pytest.mark.parametrize("name", ["labels.csv", "notes.txt"])
def test_protect_outputs_refuses_a_directory_with_an_edited_or_added_file(name):
    write_directory({"labels.csv": "old"})
    write_files(Path("chips"), {name: "the user's"})
    with pytest.raises(SarjaxError, match="chips: exists"):
        write_directory({"labels.csv": "new"})


def test_protect_outputs_with_overwrite_keeps_unrelated_files_in_a_directory():
    write_files(Path("chips"), {"labels.csv": "edited", "notes.txt": "notes"})
    write_directory({"labels.csv": "new"}, overwrite=True)
    assert read_tree("chips") == {"labels.csv": "new", "notes.txt": "notes"}


def test_protect_outputs_refuses_a_directory_that_contains_an_input():
    write_files(Path("chips"), {"scene.tif": "input"})
    with pytest.raises(SarjaxError, match="contains the input"):
        write_directory({"labels.csv": "new"}, inputs=["chips/scene.tif"], overwrite=True)


def test_protect_outputs_writes_to_a_pipe_without_replacing_it():
    os.mkfifo("pipe")
    reader = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    write_output({"pipe": "rows"})
    assert os.read(reader, 100) == b"rows"
    os.close(reader)


def test_protect_outputs_writes_the_output_if_the_cache_is_not_writable(monkeypatch, tmp_path, caplog):
    (tmp_path / "file").touch()
    monkeypatch.setenv("SARJAX_CACHE", str(tmp_path / "file"))
    write_output({"t.csv": "new"})
    assert read_tree() == {"t.csv": "new"}
    assert "replacing t.csv will need overwrite=True" in caplog.text
