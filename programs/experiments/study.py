"""What every experiment shares: its options, progress, tables, plots and output folder."""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import cm_sim as cm
from cm_sim.costs.text import printable
from programs.experiments.folder import Folder, new_folder
from programs.experiments.tables import Table, plain, wrapped

LINE_SECONDS = 2.0  # between lines of progress, when they cannot overwrite one another


class Study:
    """One run of an experiment. Every rank makes the same calls; only rank 0 prints and writes."""

    def __init__(
        self,
        name: str,
        *,
        quick: bool = False,
        seed: int = 0,
        machine: str = "cm2",
        processors: int | None = None,
        threads: int | None = None,
        out: Path | None = None,
        resume: bool = False,
        overwrite: bool = False,
        as_json: bool = False,
    ) -> None:
        if resume and (overwrite or out is None):
            raise cm.MachineError("--resume continues the run in --out; give --out, and not --overwrite")
        self.name, self.quick, self.seed = name, quick, seed
        self.world = cm.world()
        self.results: dict[str, Any] = {}  # further keys of the JSON document
        self._machine, self._processors, self._threads = machine, processors, threads
        self._out, self._resume, self._overwrite, self._as_json = out, resume, overwrite, as_json
        self._folder: Folder | None = None
        self._tables: dict[str, Any] = {}
        self._notes: list[str] = []
        self._doing = ""
        self._status: Any = None
        self._began = self._last_line = time.monotonic()
        self.description = self.machine().description

    def machine(self) -> cm.Machine:
        """The machine that the options describe, with an empty ledger."""
        return cm.Machine(
            self._machine,
            self._processors,
            threads=self._threads,
            on_compile=lambda: self.progress("compiling kernels"),
        )

    def begin(self, **settings: Any) -> None:
        """Take the output folder, once the input has been checked and before any work.

        `settings` are whatever else decides the results, such as the data's fingerprint: `--resume` refuses
        a folder in which they differ.
        """
        shared = {"experiment": self.name, "quick": self.quick, "seed": self.seed}
        modelled = {"machine": self.description.name, "processors": self.description.processors}
        refusal = None
        if self.world.rank == 0:
            try:
                path = self._out or new_folder(self.name)
                self._folder = Folder(
                    path, plain(shared | modelled | settings), self._resume, self._overwrite
                )
            except (cm.MachineError, OSError) as error:
                refusal = str(error)
        if refusal := self.world.gather(refusal)[0]:
            raise cm.MachineError(refusal)

    def part(self, label: str, compute: Callable[[], Any], place: tuple[int, int] | None = None) -> Any:
        """`compute()`, or its saved value when resuming, in JSON's types: arrays come back as lists.

        `label` is unique in the study, and is shown as progress, after `place`: (number, out of).
        """
        text = self.world.gather(self._folder.part(label) if self._folder else None)[0]
        if text is None:
            self._doing = f"[{place[0]}/{place[1]}] {label}" if place else label
            self.progress()
            text = json.dumps(compute(), default=lambda array: np.asarray(array).tolist())
            self._doing = ""
            if self._folder:
                self._folder.save_part(label, text)
        return json.loads(text)

    def progress(self, detail: str = "") -> None:
        """Say on standard error how the present part is going. Call it as often as you like."""
        if self.world.rank:
            return
        now, text = time.monotonic(), printable(": ".join(filter(None, (self._doing, detail))))
        if sys.stderr.isatty() and self.world.size == 1:
            from rich.console import Console
            from rich.text import Text

            self._status = self._status or Console(stderr=True).status("")
            self._status.update(Text(text))
            self._status.start()
        elif now - self._last_line >= LINE_SECONDS:
            self._last_line = now
            print(f"{now - self._began:5.0f} s  {text}", file=sys.stderr, flush=True)

    def say(self, text: str) -> None:
        """Print a paragraph, and keep it among the results' notes."""
        self._notes.append(text)
        self._print(wrapped(text))

    def table(self, table: Table, printed: bool = True) -> None:
        """Print a table, write it as CSV, and keep it for the JSON document."""
        self._tables[table.name] = table.to_dict()
        if printed:
            self._print(str(table))
        self.write(f"{table.name}.csv", table.to_csv())

    def write(self, name: str, text: str) -> None:
        if self._folder:
            self._folder.write(name, text)

    def plot(self, name: str, draw: Callable[[Path], object]) -> None:
        """Have rank 0 call `draw` with the path of the file `name`. It must not issue instructions."""
        if self._folder:
            draw(self._folder.claim(name))

    def __enter__(self) -> Study:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._hide_status()
        if self._folder is None:
            return
        if kind is None:
            results = {"complete": True, "notes": self._notes, "tables": self._tables, **plain(self.results)}
            document = self._folder.save_results(results)
            closing = f"Tables and plots are in {printable(str(self._folder.path))}."
            print(json.dumps(document, indent=1) if self._as_json else closing, flush=True)
        elif kind is KeyboardInterrupt:
            print(f"\nInterrupted. To go on, add --resume --out {self._folder.path}", file=sys.stderr)

    def _print(self, text: str) -> None:
        self._hide_status()
        if self.world.rank == 0 and not self._as_json:
            print(text, end="\n\n", flush=True)

    def _hide_status(self) -> None:
        if self._status:
            self._status.stop()
