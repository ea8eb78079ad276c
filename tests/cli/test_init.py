"""`streamward init`."""

from streamward.config.load import load
from support.processes import invoke


def test_the_config_that_it_writes_loads_and_is_never_overwritten(tmp_path):
    file = tmp_path / "mine.yaml"
    assert invoke("init", file, "--upstream", "localhost:11434/v1").exit_code == 0
    assert [endpoint.url.geturl() for endpoint in load(file).endpoints] == ["http://localhost:11434/v1"]
    assert f"# streamward serve --config {file}" in (written := file.read_text())
    again = invoke("init", file)
    assert again.exit_code == 1 and "exists already" in again.stderr and file.read_text() == written


def test_a_bad_url_or_folder_is_named(tmp_path):
    assert "--upstream: this is not" in invoke("init", "-", "--upstream", "ftp://x").stderr
    assert "Cannot write" in invoke("init", tmp_path / "missing/a.yaml").stderr


def test_a_bare_check_names_the_file_that_init_wrote(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    invoke("init")
    assert "streamward.yaml is in this folder, and was not checked. Add --config" in invoke("check").stdout
