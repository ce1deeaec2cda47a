"""Settings that shorten Spark's start on YARN. The user's and the site's own values win."""

from __future__ import annotations

FAST_START = {
    "spark.yarn.report.interval": "100ms",
    "spark.yarn.scheduler.initial-allocation.interval": "50ms",
}
