"""Operators that work along axes."""

from core_ops.tflite.site import Site, translates

_RENAMED = {"SUM": "REDUCE_SUM", "ARG_MAX": "ARGMAX", "ARG_MIN": "ARGMIN"}


@translates("MEAN")
def _mean(site: Site) -> None:
    site.emit("MEAN", site.input(0), site.indices(1), int(site.flag("keep_dims")))


@translates("SUM", "REDUCE_PROD", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_ANY", "REDUCE_ALL")
def _reduction(site: Site) -> None:
    op = _RENAMED.get(site.name, site.name)
    site.emit(op, site.input(0), site.indices(1), site.flag("keep_dims"))


@translates("ARG_MAX", "ARG_MIN", "TOPK_V2")
def _ranking(site: Site) -> None:
    site.emit(_RENAMED.get(site.name, site.name), site.input(0), site.number(1))


@translates("CUMSUM")
def _running_sum(site: Site) -> None:
    site.emit("CUMSUM", site.input(0), site.number(1), site.flag("exclusive"), site.flag("reverse"))
