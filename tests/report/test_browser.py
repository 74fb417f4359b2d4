"""Opens our pages in headless Chromium, with no network."""

import os
import re
import shutil
import subprocess

import pytest

PROBE = '<script>console.log("probe")</script></body>'  # shows that the console is being read


@pytest.fixture(scope="module")
def chromium():
    found = shutil.which("chromium") or shutil.which("chromium-browser")
    if found is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("needs chromium")
    # No name or address resolves. Where the system allows, it also gets an empty network namespace.
    alone = ["unshare", "--map-root-user", "--net"]
    can_be_alone = (
        shutil.which("unshare") and not subprocess.run([*alone, "true"], capture_output=True).returncode
    )
    return [
        *(alone if can_be_alone else []),
        found,
        "--host-resolver-rules=MAP * ~NOTFOUND",
        "--no-proxy-server",
        "--disable-background-networking",
        "--disable-component-update",
        *("--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage", "--no-first-run"),
        *("--enable-logging=stderr", "--window-size=1400,8000", "--dump-dom"),
    ]


@pytest.mark.parametrize("name", ["run", "sweep", "explore"])
def test_a_page_draws_with_no_network_and_no_complaint(chromium, outputs, tmp_path, name):
    before, _, after = (outputs / f"{name}.html").read_text("utf-8").rpartition("</body>")
    (page := tmp_path / "page.html").write_text(before + PROBE + after, "utf-8")
    command = [*chromium, f"--user-data-dir={tmp_path / 'profile'}", page.as_uri()]
    done = subprocess.run(command, capture_output=True, text=True, timeout=180)
    console = [
        line for line in done.stderr.splitlines() if "CONSOLE" in line and "source: chrome" not in line
    ]
    assert len(console) == 1, done.stderr
    assert '"probe"' in console[0]
    shown = re.sub(r"<script.*?</script>", "", done.stdout, flags=re.DOTALL)
    assert shown.count("data-figure=") == shown.count('class="figure js-plotly-plot"') > 0
    assert "simulated time" in shown or name == "sweep"
    assert "<img" not in re.sub(r'"[^"]*"', "", shown)
    if name == "sweep":  # a variant's name, in Plotly's legend
        assert re.search(r'class="legendtext"[^<]*(<[^>]*">)?=1\+1 &lt;/script&gt;&lt;img src=x', shown)
