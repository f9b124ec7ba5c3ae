import pytest

from rltab.io.partitioned import scratch


@pytest.mark.parametrize(
    ("in_memory", "chosen", "expected"),
    [
        (["usual"], False, "disk"),
        (["usual"], True, "usual"),
        (["usual", "disk"], False, "usual"),
        ([], False, "usual"),
    ],
)
def test_rows_are_kept_on_a_disk_unless_a_folder_was_chosen(
    in_memory, chosen, expected, tmp_path, monkeypatch
):
    (tmp_path / "disk").mkdir()
    lines = [f"tmpfs {tmp_path / name} tmpfs rw 0 0" for name in in_memory]
    (mounts := tmp_path / "mounts").write_text("\n".join(["/dev/sda1 / ext4 rw 0 0", *lines]))
    monkeypatch.setattr(scratch, "MOUNTS", mounts)
    monkeypatch.setattr(scratch, "USUAL", usual := str(tmp_path / "usual"))
    monkeypatch.setattr(scratch, "ON_DISK", str(tmp_path / "disk"))
    monkeypatch.setattr("tempfile.tempdir", usual)
    monkeypatch.setenv("TMPDIR", usual if chosen else "")
    assert scratch.scratch_folder() == str(tmp_path / expected)
