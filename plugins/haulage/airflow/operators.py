"""The tasks of a job. Airflow imports this on every parse, so the engine loads only once a task runs."""

import sys
from pathlib import Path
from typing import Any, NoReturn

from airflow.sdk import BaseOperator, Context, ExceptionRetryPolicy, RetryAction, RetryRule
from airflow.sdk._shared.secrets_masker import redact
from airflow.sdk.exceptions import AirflowSkipException

from haulage.airflow.names import FAILURE
from haulage.errors import HaulageError, JobError
from haulage.job import Job
from haulage.tuning import tune_process


class FinalFailure(SystemExit):
    """A failure that no retry can mend. Airflow logs an exit without a traceback."""


RETRY_POLICY = ExceptionRetryPolicy(rules=[RetryRule(exception=FinalFailure, action=RetryAction.FAIL)])


class _Step(BaseOperator):
    ui_color = "#cfe8e3"
    work: str
    """The function of `haulage.airflow.tasks` that does this step."""

    def __init__(self, *, job: Job, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.job = job

    def execute(self, context: Context) -> Any:
        tune_process()
        from haulage.airflow import tasks

        # Transforms are imported from the project, which holds the DAGs folder.
        sys.path.append(str(Path(self.dag.folder).parent))
        try:
            return getattr(tasks, self.work)(context, self.job)
        except AirflowSkipException:
            raise
        except Exception as error:
            expected = isinstance(error, HaulageError)
            message = str(redact(str(error) if expected else f"{type(error).__name__}: {error}"))
            context["ti"].xcom_push(FAILURE, {"index": context["ti"].map_index, "message": message[:2000]})
            if not expected:
                raise
            self.log.error("%s", message)
            raise (FinalFailure if isinstance(error, JobError) else SystemExit)(message) from None

    def on_kill(self) -> NoReturn:
        """Unless this raises, the task writes on until it is killed outright."""
        raise SystemExit("The task was asked to stop.")


class HaulagePlan(_Step):
    work = "plan"
    template_fields = ("options",)

    def __init__(self, *, options: dict[str, Any] | None, **arguments: Any) -> None:
        """Without `options`, they come from the trigger form."""
        super().__init__(**arguments)
        self.options = options


class _RangeStep(_Step):
    def __init__(self, *, range: str, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.range = range


class HaulageStage(_RangeStep):
    work = "stage"


class HaulageListPartitions(_Step):
    work = "list_partitions"


class HaulagePartition(_RangeStep):
    work = "partition"


class HaulageValidate(_Step):
    work = "validate"
