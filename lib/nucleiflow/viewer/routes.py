"""What the server answers."""

import asyncio
import json
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, Field, ValidationError
from tornado.web import Application, HTTPError, StaticFileHandler

from nucleiflow.errors import InputError
from nucleiflow.viewer import learning
from nucleiflow.viewer.access import Guarded
from nucleiflow.viewer.cohort import Cohort, NoResultsError
from nucleiflow.viewer.columns import Choice
from nucleiflow.viewer.marks import Edit, UnfitMarkError
from nucleiflow.viewer.selection import Selection
from nucleiflow.viewer.tiles import Window

Model = TypeVar("Model", bound=BaseModel)

_STATIC = Path(__file__).with_name("static")
_REPORT_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:; "
    "frame-ancestors 'none'"
)


def application(cohort: Cohort, token: str) -> Application:
    """The viewer of `cohort`, for those who have the `token`."""
    bokeh = find_spec("bokeh")  # Only its JavaScript is used, so it is not imported.
    assert bokeh and bokeh.origin
    slide = r"/api/slides/([^/]+)"
    routes: Any = [
        (r"/()", _Program, {"path": _STATIC, "default_filename": "index.html"}),
        (r"/viewer/([\w-]+\.(?:js|css))", _Program, {"path": _STATIC}),
        (
            r"/bokeh/(bokeh(?:-api)?\.min\.js)",
            _Program,
            {"path": Path(bokeh.origin).parent / "server/static/js"},
        ),
        (r"/api/cohort", _Slides),
        (rf"{slide}/(about|version|overview|legend|densest|inside|extremes|nucleus)", _Question),
        (rf"{slide}/(image|layers|learnt|outlines|density)/(-?1?\d)/(\d{{1,7}})/(\d{{1,7}})", _Tile),
        (rf"{slide}/marks", _Marks),
        (rf"{slide}/learn/(nuclei|tissue)", _Learning),
        (r"/(.*)", _Result, {"path": cohort.folder.root}),
    ]
    return Application(routes, cohort=cohort, token=token, log_function=lambda _: None)


class _Program(Guarded, StaticFileHandler):
    def set_extra_headers(self, path: str) -> None:
        self.set_header("Cache-Control", "no-cache")


class _Result(Guarded, StaticFileHandler):
    """The reports, tables and logs, at the paths by which they link to one another."""

    async def get(self, path: str, include_body: bool = True) -> None:
        if not self.settings["cohort"].served_file(path):
            raise HTTPError(404)
        self.set_header("Content-Security-Policy", _REPORT_POLICY)
        await super().get(path, include_body)

    def get_content_type(self) -> str:
        """A browser would otherwise save a log, not show it."""
        return "text/plain; charset=utf-8" if self.path.endswith(".log") else super().get_content_type()

    def compute_etag(self) -> None:
        """Tornado's would hash each table whole, and only once."""


class _Api(Guarded):
    _is_abandoned = False

    @property
    def cohort(self) -> Cohort:
        return self.settings["cohort"]

    def on_connection_close(self) -> None:
        self._is_abandoned = self.request.method == "GET"

    async def answer(self, work: Callable[[], Any], media_type: str = "application/json") -> None:
        """Sends what `work` returns. It runs on a thread, unless the page has moved on by its turn."""
        result = await asyncio.to_thread(lambda: None if self._is_abandoned else work())
        self.set_header("Content-Type", media_type)
        self.write(result if isinstance(result, bytes) else json.dumps(result, allow_nan=False))

    def query(self, model: type[Model]) -> Model:
        stated: dict[str, Any] = {
            key: self.get_query_argument(key, strip=False) for key in self.request.query_arguments
        }
        return model.model_validate(stated | {"hide": self.get_query_arguments("hide", strip=False)})

    def selection(self, name: str) -> Selection:
        slide = self.cohort.slide(name)
        return Selection(slide.nuclei, slide.columns, self.query(Choice))

    def write_error(self, status_code: int, **details: Any) -> None:
        """The page shows the text. It sends a mark again unless the status is 422."""
        match details["exc_info"][1]:
            case ValidationError() as error:
                fault = error.errors()[0]
                status_code, text = 422, ": ".join([*map(str, fault["loc"][-1:]), fault["msg"]])
            case InputError() as error:
                status_code, text = (
                    {NoResultsError: 404, UnfitMarkError: 422}.get(type(error), 400),
                    str(error),
                )
            case OSError() as error:
                text = str(error)
            case _:
                text = self._reason
        self.set_status(status_code)
        self.set_header("Content-Type", "text/plain; charset=utf-8")
        self.finish(text)


class _Slides(_Api):
    async def get(self) -> None:
        await self.answer(lambda: self.cohort.described(self.get_query_argument("known", "")))


class _Place(BaseModel, allow_inf_nan=False):
    x: float = Field(ge=-1e7, le=1e7)
    y: float = Field(ge=-1e7, le=1e7)
    reach: float = Field(1, ge=0, le=100)


class _Id(BaseModel):
    id: int


class _Ranking(BaseModel):
    column: str
    largest: bool


class _Question(_Api):
    async def get(self, name: str, question: str) -> None:
        await self.answer(
            lambda: self._reply(name, question),
            "image/jpeg" if question == "overview" else "application/json",
        )

    def _reply(self, name: str, question: str) -> Any:
        match question:
            case "version":
                return {"slide": self.cohort.version(name), "marks": self.cohort.marks_version()}
            case "about":
                return {"version": self.cohort.version(name)} | self.cohort.slide(name).described()
            case "overview":
                return self.cohort.slide(name).overview()
            case "legend":
                return self.selection(name).legend()
            case "densest":
                return self.selection(name).densest_place()
            case "inside":
                return self.selection(name).counts_inside(self.cohort.slide(name).marks.regions())
            case "extremes":
                return self.selection(name).extremes(**dict(self.query(_Ranking)))
        if "id" in self.request.query_arguments:
            return self.selection(name).nucleus(self.query(_Id).id)
        place = self.query(_Place)
        return self.selection(name).nucleus_at(place.x, place.y, place.reach)


class _Tile(_Api):
    async def get(self, name: str, layer: str, *place: str) -> None:
        media_type = {"image": "image/jpeg", "layers": "image/png"}
        await self.answer(
            lambda: self._tile(name, layer, *map(int, place)),
            media_type.get(layer, "application/octet-stream"),
        )

    def _tile(self, name: str, layer: str, level: int, column: int, row: int) -> bytes:
        slide = self.cohort.slide(name)
        window = Window.of_tile(slide.grid, level, column, row)
        match layer:
            case "image":
                return slide.image(window)
            case "layers":
                return slide.layers.tile(window, self.get_query_arguments("layer"))
            case "learnt":
                return slide.learnt_classes(column, row)
            case "outlines":
                return self.selection(name).outlines(window)
        return self.selection(name).density(window)


class _Marks(_Api):
    async def get(self, name: str) -> None:
        await self.answer(lambda: self.cohort.slide(name).marks.described())

    async def post(self, name: str) -> None:
        edit = Edit.model_validate_json(self.request.body)
        await self.answer(lambda: self.cohort.slide(name).marks.apply(edit))


class _Learning(_Api):
    async def post(self, name: str, subject: learning.Subject) -> None:
        arguments = await asyncio.to_thread(self.cohort.training_arguments, subject, name)
        self.write({"printed": await learning.train(self.cohort.marks, subject, arguments)})
