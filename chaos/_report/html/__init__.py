"""The report for the browser: one file that needs no network."""

import html

import msgspec

from chaos._report.tables import json_text


def page(result: msgspec.Struct, may_run_code: bool) -> str:
    return f"<!doctype html><meta charset=utf-8><title>chaos-sim</title><pre>{html.escape(json_text(result))}"
