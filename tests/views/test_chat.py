"""What chat services are sent, by the rules of their own documentation."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ireebench_async.core.events import Conclusion
from ireebench_async.core.generation import PREFILL
from ireebench_async.record.verdict import NightlyVerdict, Suspect
from ireebench_async.views.chat import chat_body, format_for, night_lines
from ireebench_async.views.report import Report

LOUD = "<!channel> <users/all> @everyone [a](b) ``` &"


def night(cases, details=()):
    suspects = [
        Suspect(device="pixel", case=case, outcome="confirmed", against_history=1.1 + rank / 100)
        for rank, case in enumerate(cases)
    ]
    conclusion = Conclusion(3, "Slowdowns", tuple(details))
    return Report(Path("/runs/a"), conclusion, verdict=NightlyVerdict(suspects=suspects))


@pytest.mark.parametrize(
    ("url", "service"),
    [
        ("https://hooks.slack.com/services/T/B/x", "slack"),
        ("https://Discord.com/api/webhooks/1/x?wait=true", "discord"),
        ("https://discord.com/api/webhooks/1/x/slack", "slack"),
        ("https://chat.googleapis.com/v1/spaces/A/messages?key=k", "google-chat"),
        ("https://prod-1.westus.logic.azure.com:443/workflows/x", "teams"),
        ("https://a.b.environment.api.powerplatform.com/powerautomate/x", "teams"),
        ("https://ci.example/hooks.slack.com", "json"),
        ("https://notdiscord.com/x", "json"),
    ],
)
def test_the_host_decides_the_body(url, service):
    assert format_for(url) == service


def test_the_lines_have_the_headline_the_worst_changes_and_the_report():
    lines = night_lines(night([f"m{number}" for number in range(20)]))
    assert lines[:2] == ["ireebench: Slowdowns", "+29.0% m19 on pixel: confirmed by A/B"]
    assert lines[-2:] == ["and 13 more", "Report: /runs/a/report.html"]


@given(st.lists(st.text(max_size=40).map(lambda text: text * 50), max_size=12))
def test_any_night_fits_every_limit(texts):
    lines = night_lines(night(texts, texts))
    assert len(chat_body("discord", lines)["content"]) <= 2000
    for service, most_bytes in {"slack": 40_000, "google-chat": 32_000, "teams": 28_000}.items():
        assert len(json.dumps(chat_body(service, lines), ensure_ascii=False).encode()) < most_bytes


def test_each_body_has_its_services_shape_and_a_name_calls_nobody():
    lines = night_lines(night([LOUD]))
    assert "&lt;!channel&gt;" in chat_body("slack", lines)["text"]
    discord = chat_body("discord", lines)
    assert discord["allowed_mentions"] == {"parse": []}
    assert discord["content"].count("```") == 2
    (key, text), *others = chat_body("google-chat", lines).items()
    assert (key, others) == ("text", [])
    assert "<users/" not in text
    teams = chat_body("teams", lines)
    (attachment,) = teams["attachments"]
    assert teams["type"] == "message"
    assert attachment["contentType"] == "application/vnd.microsoft.card.adaptive"
    assert LOUD in attachment["content"]["body"][1]["inlines"][0]["text"]


def test_the_worst_comes_first_whichever_way_its_metric_points():
    suspects = [
        Suspect(device="pixel", case="a", against_history=1.1),
        Suspect(device="pixel", case="b", against_history=2, metric=PREFILL),
    ]
    report = Report(Path(), Conclusion(0, "Suspects"), verdict=NightlyVerdict(suspects=suspects))
    assert [line.split()[0] for line in night_lines(report)[1:3]] == ["-50.0%", "+10.0%"]
