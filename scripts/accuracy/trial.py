"""Runs Coroner on one case, and judges its report against the known cause."""

import json
import os
import shutil
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Json = dict[str, Any]
EXIT_CODES_WITH_A_REPORT = (0, 3)
TIME_LIMIT_S = 120
TIME_LIMIT_WITH_A_MODEL_S = 1800


@dataclass(frozen=True)
class Trial:
    case: Path
    truth: Json
    has_repo: bool
    outcome: str = "failed"
    hypotheses: list[Json] = field(default_factory=list)
    failure: str | None = None
    model: Json | None = None

    @property
    def quiet(self) -> bool:
        return bool(self.truth["cause"] == "none")

    @property
    def culprit_dropped(self) -> bool:
        return bool(self.truth.get("culprit_dropped"))

    @property
    def accuses_a_commit(self) -> bool:
        return self.outcome == "cause_found" and any(h.get("commit") for h in self.hypotheses[:1])

    @property
    def confidence(self) -> float:
        return float(self.hypotheses[0]["confidence"])

    @property
    def rank(self) -> int | None:
        """The place of the right answer, from 1."""
        if self.failure is not None:
            return None
        if self.culprit_dropped:
            return None if self.accuses_a_commit else 1
        if self.quiet or self.outcome == "no_incident":
            return 1 if self.quiet and self.outcome == "no_incident" else None
        return next((place for place, h in enumerate(self.hypotheses, 1) if self._is_the_cause(h)), None)

    @property
    def first(self) -> bool:
        return self.rank == 1

    @property
    def top_three(self) -> bool:
        return self.rank in (1, 2, 3)

    @property
    def sure(self) -> bool:
        return self.outcome in ("cause_found", "no_incident")

    @property
    def sure_right(self) -> bool:
        return self.sure and self.first

    @property
    def sure_wrong(self) -> bool:
        return self.sure and not self.first

    @property
    def false_alarm(self) -> bool:
        return self.quiet and self.outcome == "cause_found"

    def _is_the_cause(self, hypothesis: Json) -> bool:
        if self.truth.get("commit") or hypothesis.get("commit"):
            return bool(hypothesis.get("commit") == self.truth.get("commit"))
        named, known = (hypothesis.get("service") or "").lower(), (self.truth.get("service") or "").lower()
        if not self.has_repo:  # such cases ask only where the fault lies
            return named == known
        if self.truth["cause"] not in (None, hypothesis["cause"]):
            return False
        # A dependency goes by several names: postgres and postgresql, billing and billing.internal.
        same_service = bool(named) and (
            named.startswith(known) or (len(named) > 3 and known.startswith(named))
        )
        return same_service or self.truth["cause"] != "dependency"

    def describe(self, with_hypotheses: bool) -> str:
        verdict = "right" if self.first else "SURE AND WRONG" if self.sure else "miss"
        labels = [self.truth.get("mechanism"), self.truth.get("style"), self.truth.get("sparse") and "sparse"]
        said = self.failure or " ".join([self.outcome, *map(_brief, self.hypotheses[:1])])
        line = f"{verdict}: {self.case} ({', '.join(filter(None, labels))}) rank {self.rank or '-'};"
        line += f" wanted {_brief(self.truth)}; got {said}"
        shown = self.hypotheses[:3] if with_hypotheses else []
        return "\n".join([line, *(f"    {_brief(h)}: {h.get('summary', '')}" for h in shown)])


def _brief(answer: Json) -> str:
    words = [answer.get("cause"), (answer.get("commit") or "")[:10] or answer.get("service")]
    if "confidence" in answer:
        words.append(f"at {answer['confidence']:.2f}")
    return " ".join(filter(None, words))


def run_trial(coroner: str, case: Path, settings: Path | None = None) -> Trial:
    """Uses a model only if settings are given."""
    facts, truth = (json.loads((case / f"{n}.json").read_text(encoding="utf-8")) for n in ("case", "truth"))
    has_repo = bool(facts.get("repo")) or any((case / name).exists() for name in ("repo", "repo.bundle"))
    # Coroner sees copies in a nameless folder, so it can neither read the answer nor guess it from a path.
    with tempfile.TemporaryDirectory(prefix="coroner-trial-") as folder:
        try:
            report = _investigate(coroner, case, facts, Path(folder), settings)
            return Trial(
                case, truth, has_repo, report["outcome"], report["hypotheses"], model=report.get("model")
            )
        except (OSError, ValueError, KeyError, subprocess.SubprocessError) as error:
            return Trial(case, truth, has_repo, failure=f"a failed run: {error}")


def _investigate(coroner: str, case: Path, facts: Json, folder: Path, settings: Path | None) -> Json:
    shutil.copytree(case / "logs", folder / "logs")
    options = {"--logs": "logs", "--service": facts.get("service"), "--at": facts.get("alert_time")}
    options |= {"--repo": _stage_repository(case, facts, folder), "--format": "json"}
    command = [
        coroner,
        "investigate",
        facts["description"],
        f"--config={settings}" if settings else "--no-model",
    ]
    command += [word for option, value in options.items() if value for word in (option, value)]
    # The user's own settings must not change the figures.
    env = {key: value for key, value in os.environ.items() if not key.startswith("CORONER_")}
    env |= {"CORONER_DATA_DIR": str(folder / "state"), "XDG_CONFIG_HOME": str(folder / "config")}
    result = subprocess.run(
        command,
        cwd=folder,
        env=env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=TIME_LIMIT_WITH_A_MODEL_S if settings else TIME_LIMIT_S,
        check=False,
    )
    if result.returncode not in EXIT_CODES_WITH_A_REPORT:
        complaint = " ".join((result.stderr or result.stdout).split())[-200:]
        raise subprocess.SubprocessError(f"exit code {result.returncode}: {complaint}")
    report: Json = json.loads(result.stdout)
    return report


def _stage_repository(case: Path, facts: Json, folder: Path) -> str | None:
    if facts.get("repo") and facts["repo"] != "repo":
        # Real projects are too large to copy for each case.
        return str((case / str(facts["repo"])).resolve(strict=True))
    if (case / "repo").is_dir():
        shutil.copytree(case / "repo", folder / "repo")
    elif (case / "repo.bundle").is_file():
        bundle = str((case / "repo.bundle").resolve())
        subprocess.run(
            ["git", "clone", "--quiet", bundle, "repo"], cwd=folder, check=True, capture_output=True
        )
    else:
        return None
    return "repo"
