"""Each format says what it should, and a user's text stays text in it."""

import csv
import json
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from terminal import call, saved

COMMANDS = ("run", "sweep", "explore")


@pytest.fixture
def escaped(awkward):
    return awkward.replace("\x1b", "\\x1b").replace("\x07", "\\x07").replace("\n", "\\n")


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.addresses, self.text = [], [], ""
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.addresses += [value for name, value in attrs if name in ("href", "src")]

    def handle_data(self, data):
        self.text += data if self.cdata_elem is None else ""


@pytest.mark.parametrize("name", COMMANDS)
def test_html(outputs, escaped, name):
    page = Page((outputs / f"{name}.html").read_text("utf-8"))
    assert (escaped if name != "explore" else "<b>&") in page.text
    assert not {"img", "b"} & set(page.tags)
    assert page.tags.count("script") == 3
    assert page.addresses == ["data:,"]


@pytest.mark.parametrize("name", COMMANDS)
def test_markdown(outputs, escaped, name):
    text = (outputs / f"{name}.md").read_text("utf-8")
    page = Page(MarkdownIt("commonmark").enable("table").render(text))
    assert escaped in page.text
    assert "FAIL" in page.text
    assert not {"img", "b", "script", "a", "em"} & set(page.tags)
    if name == "run":  # a header and two variants, each with a verdict and its metrics
        assert page.tags.count("td") == 2 * page.tags.count("th") >= 8 and "makespan" in page.text
        assert page.text.count(f"\n{escaped}\nbroke on 2 of 2 seeds") == 1


def test_junit(outputs, escaped):
    root = ElementTree.parse(outputs / "run.xml").getroot()
    assert (root.get("tests"), root.get("failures"), root.get("errors")) == ("2", "1", "0")
    broken, mended = root.iter("testcase")
    assert (broken.get("classname"), broken.get("name"), mended.find("failure")) == ("<b>&", escaped, None)
    assert escaped in broken.find("failure").get("message")
    assert "replay: chaos-sim run " in broken.find("failure").text


def test_junit_for_campaigns(outputs):
    def failures(name):
        return len(ElementTree.parse(outputs / f"{name}.xml").findall(".//failure"))

    sweep, explore = (json.loads((outputs / f"{name}.json").read_text()) for name in ("sweep", "explore"))
    assert failures("sweep") == sum(point["variant"]["verdict"] == "fail" for point in sweep["points"]) > 0
    assert failures("explore") == len(explore["findings"]) > 0


def test_junit_does_not_let_an_inconclusive_variant_pass(tmp_path):
    call("run", saved(tmp_path), "--set", "faults.bad.items=[99]", "--junit", tmp_path / "j.xml")
    found = ElementTree.parse(tmp_path / "j.xml").findall(".//failure")
    assert [one.get("type") for one in found] == ["inconclusive"] * 2


def test_csv(outputs, awkward):
    with (outputs / "items.csv").open(newline="", encoding="utf-8") as file:
        cells = [cell for row in csv.reader(file) for cell in row]
    assert f"'{awkward}" in cells
    assert not any(cell.startswith("=") for cell in cells)


@pytest.mark.parametrize("name", [*COMMANDS, "explain"])
def test_the_terminal(outputs, name):
    text = (outputs / f"{name}.txt").read_text("utf-8")
    assert all(line.isprintable() for line in text.split("\n"))
    assert "\\x1b[31m\\x07\\nend" in text


def test_a_sweep_draws_its_intervals_and_its_breaking_point(tmp_path):
    text = saved(tmp_path).read_text().replace("items = [3], attempts = [1]", "rate = 0.1")
    options = [
        "--breaking-point",
        "faults.bad.rate=0%..80%",
        "--variant",
        "retried",
        "--seeds",
        8,
        "--jobs",
        1,
    ]
    called = call("sweep", saved(tmp_path, text), *options, "--json", "-", "--html", tmp_path / "s.html")
    result, page = json.loads(called.out), (tmp_path / "s.html").read_text("utf-8")
    figure = json.loads(page.partition('id="figures">')[2].partition("</script>")[0])[0]
    (curve,), (line,), (found,) = figure["data"], figure["layout"]["shapes"], result["breaking_points"]
    assert f"retried holds as far as faults.bad.rate = {found['holds_at']}" in page
    assert line["x0"] == pytest.approx(float(found["breaks_at"].rstrip("%")) / 100)
    lows = [mean - below for mean, below in zip(curve["y"], curve["error_y"]["arrayminus"], strict=True)]
    assert lows == pytest.approx([point["pass_rate"]["low"] for point in result["points"]])


def test_a_sweep_does_not_call_an_expected_violation_ok(tmp_path):
    options = ["--set", 'expect=["completes"]', "--variant", "bare", "--vary", "system.scheduling=fcfs,easy"]
    call("sweep", saved(tmp_path), *options, "--jobs", 1, "--html", tmp_path / "s.html")
    page = (tmp_path / "s.html").read_text("utf-8")
    assert (page.count('" class="expected">breaks, as'), page.count('" class="pass">')) == (2, 0)
