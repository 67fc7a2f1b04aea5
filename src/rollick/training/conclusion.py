"""The verdict on a run that is still open."""

from contextlib import nullcontext
from typing import Any

from rollick.diagnosis.assessment import assess
from rollick.diagnosis.evidence import Trajectories
from rollick.diagnosis.record import Record
from rollick.diagnosis.verdict import Verdict, judge, recorded_verdict
from rollick.runs import RunFolder
from rollick.training.header import summary
from rollick.training.session import Session


def conclude(session: Session, folder: RunFolder | None) -> Verdict:
    """Assess the agent, record that, and read the verdict from the record."""
    config, assessment = session.roster.config, dict[str, Any]()
    if config.run.env is not None or config.run.eval_sets:
        followed, policies = Trajectories(), session.roster.policies
        with session.reporter.best_in_place() if folder and session.fell_back else nullcontext():
            evaluation = session.evaluation.run(
                None, **{} if config.run.remote_evaluation else {"observers": [followed]}
            )
            session.evaluation.close()  # the other players' copies take its place, and perhaps its port
            assessment = assess(config, policies, evaluation, followed, session.stage.steps, in_training=True)
    if folder is None:
        latest = summary(session) | {"default_checkpoint": "latest"}  # no other was kept
        return judge(Record("", config.to_data(), session.history, latest, assessment))
    folder.write_summary(summary(session))
    folder.write_assessment(assessment)
    return recorded_verdict(folder, assessment)
