import ctypes
import os
import stat
import sys
from pathlib import Path

import pytest
from processes import finish, posix_only, run_python, start_python

from stridewise._jit import disk

CALL = """
x = np.arange(1200).reshape(30, 40)
assert (sw.transpose(x) == x.T).all()
print(*sw.cache_info())
"""


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("STRIDEWISE_CACHE_DIR", str(tmp_path / "a cache é"))
    return disk.folder()


def test_a_second_process_compiles_nothing(cache):
    assert [run_python(CALL), run_python(CALL)] == ["2 0", "0 2"]


@posix_only
def test_the_cache_is_private_whatever_the_umask(cache):
    assert [run_python("os.umask(0)" + CALL), run_python(CALL)] == ["2 0", "0 2"]
    assert {stat.S_IMODE(path.stat().st_mode) for path in (cache, *disk.files())} == {0o700, 0o600}


def test_several_processes_write_at_once(cache):
    for process in [start_python(CALL) for _ in range(4)]:
        finish(process)
    assert len(disk.files()) == 2
    assert run_python(CALL) == "0 2"


def test_a_damaged_cache_is_mended(cache):
    run_python(CALL)
    first, second = disk.files()
    first.write_bytes(first.read_bytes()[:-40] + bytes(range(40)))
    second.write_bytes(second.read_bytes()[:100])
    assert [run_python(CALL), run_python(CALL)] == ["2 0", "0 2"]


def test_any_change_to_a_file_is_noticed(cache):
    disk.write("key", b"machine code")
    (path,) = disk.files()
    whole = path.read_bytes()
    assert disk.read("key") == b"machine code"
    path.with_name("other.kernel").write_bytes(whole)
    assert disk.read("other") is None
    for at in range(len(whole)):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]):
            path.write_bytes(damaged)
            assert disk.read("key") is None


def test_a_folder_that_cannot_be_made_means_memory_only(cache):
    cache.parent.write_text("a file is in the way")
    assert run_python(CALL) == "2 0"


@posix_only
def test_a_read_only_folder_means_memory_only(cache):
    cache.mkdir(mode=0o500, parents=True)
    assert run_python(CALL) == "2 0"
    assert os.geteuid() == 0 or not disk.files()


@posix_only
def test_a_full_disk_leaves_nothing_behind(cache):
    limit = "import resource\nresource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))\n"
    assert run_python(limit + CALL, PYTHONDONTWRITEBYTECODE=1) == "2 0"
    assert not list(cache.iterdir())


@pytest.mark.parametrize("raises", [True, False], ids=["new platformdirs", "old platformdirs"])
def test_no_home_folder_means_memory_only(tmp_path, monkeypatch, raises):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("STRIDEWISE_CACHE_DIR", raising=False)

    def cache_path(name):
        if raises:
            raise RuntimeError("could not determine the home directory")
        return Path("~/.cache", name)

    monkeypatch.setattr(disk.platformdirs, "user_cache_path", cache_path)
    disk.write("key", b"machine code")
    assert (disk.folder(), disk.read("key"), disk.clear(), os.listdir()) == (None, None, 0, [])


@posix_only
def test_a_user_with_no_home_and_no_account_can_call():
    code = "del os.environ['HOME']\nos.getuid = os.geteuid = lambda: 54321" + CALL
    assert run_python(code, HOME="", XDG_CACHE_HOME="", STRIDEWISE_CACHE_DIR="") == "2 0"


def let_everyone_write(path):
    if sys.platform != "win32":
        return path.chmod(0o777)
    security, descriptor, access_list = ctypes.windll.advapi32, ctypes.c_void_p(), 4
    assert security.ConvertStringSecurityDescriptorToSecurityDescriptorW(
        "D:(A;;FA;;;WD)", 1, ctypes.byref(descriptor), None
    )
    assert security.SetFileSecurityW(str(path), access_list, descriptor)


@pytest.mark.parametrize("exposed", [".", "key.kernel"], ids=["folder", "file"])
def test_what_others_can_write_is_not_trusted(cache, exposed):
    disk.write("key", b"machine code")
    assert disk.read("key")
    let_everyone_write(cache / exposed)
    assert disk.read("key") is None


def test_the_oldest_kernels_make_room(cache, monkeypatch):
    monkeypatch.setattr(disk, "MAX_KERNELS", 8)
    for number in range(30):
        disk.write(f"k{number}", b"machine code")
        os.utime(cache / f"k{number}.kernel", (number, number))
    assert len(disk.files()) <= 8
    assert disk.read("k29")
    (cache / "notes.txt").write_text("not ours")
    assert disk.clear() > 0
    assert [path.name for path in cache.iterdir()] == ["notes.txt"]
