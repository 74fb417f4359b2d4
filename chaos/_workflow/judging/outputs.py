"""Finds the files that match a scenario's output patterns, and stores their contents for comparison."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct, field

from chaos._runtime.supervisor.layer import Layer
from chaos._workflow.judging.blobs import Blob, Store, chunks


class Outputs(Struct):
    """The files that some patterns name at one moment, by their paths from the run's folder."""

    made: dict[str, Blob] = field(default_factory=dict)  # the files that the run created or changed
    old: dict[str, Path] = field(default_factory=dict)  # unchanged files, with their paths on disk
    unmet: list[str] = field(default_factory=list)  # the patterns that match nothing that the run made
    stale: list[str] = field(default_factory=list)  # the unmet patterns that match an older file

    @property
    def digests(self) -> dict[str, str]:
        return {name: blob.digest for name, blob in self.made.items()}

    def write_to(self, layer: Layer, folder: Path) -> None:
        names = [*self.made, *self.old]
        for place in sorted({folder, *(folder / above for name in names for above in Path(name).parents)}):
            layer.make_folder(place)
        for name in names:
            layer.write(folder / name)
            with self.made[name].open() if name in self.made else self.old[name].open("rb") as file:
                for chunk in chunks(file):
                    layer.write(folder / name, chunk, append=True)


def take_outputs(
    layer: Layer, folder: Path, patterns: Sequence[str], store: Store, widened: Callable[[str], Iterable[str]]
) -> Outputs:
    """Takes the outputs that the patterns match. One that matches nothing is tried in its `widened` forms."""
    outputs = Outputs()
    for pattern in patterns:
        matches = (_matches(layer, folder, one) for one in (pattern, *widened(pattern)))
        tops = next((paths for paths in matches if paths), [])
        files = {str(path.relative_to(folder)): place for path, place in _files_in(layer, tops)}
        for name, place in files.items():
            link = layer.status(folder / name, follow=False)
            if not (layer.is_changed(folder / name) or (link and link.is_changed)):
                outputs.old[name] = place
            elif name not in outputs.made:
                with suppress(PermissionError):  # a file that its owner cannot read counts as missing
                    outputs.made[name] = store.add_file(place)
        # A pattern is met if the run made one of its files; or, if it has none, one of its empty folders.
        is_met = any(name in outputs.made for name in files) if files else any(map(layer.is_changed, tops))
        if not is_met:
            outputs.unmet.append(pattern)
            outputs.stale += [pattern] * bool(files)
    return outputs


def _matches(layer: Layer, folder: Path, pattern: str) -> list[Path]:
    exact = folder / pattern  # tried literally first, since a real name may hold brackets
    return [exact] if layer.locate(exact) else list(filter(layer.locate, layer.glob(folder, pattern)))


def _files_in(
    layer: Layer, paths: Sequence[Path], above: frozenset[Path] = frozenset()
) -> Iterator[tuple[Path, Path]]:
    """Yields each file with its place on disk.

    Folders are searched recursively. `above` holds the enclosing folders, to stop at a cycle of symlinks.
    """
    for path in sorted(paths):
        status = layer.status(path)
        if status and status.is_file:
            yield path, status.backing
        elif status and status.is_folder and status.path not in above:
            yield from _files_in(layer, [path / name for name in layer.names(path)], above | {status.path})
