"""The report of a comparison: hands its results and the plots to the templates."""

from pathlib import Path

from fraudstream.monitoring.quality import ConfusionCounts
from fraudstream.reports import figure
from fraudstream.reports.page import render
from fraudstream_trainer.data.samples import duplicates
from fraudstream_trainer.evaluation.comparison import Comparison
from fraudstream_trainer.evaluation.report import curves, data_views, net_views


def comparison_page(comparison: Comparison, skipped_rows: int) -> str:
    """`skipped_rows` are those of the file that could not be read."""
    dataset = data_views.all_rows(comparison.split)
    return render(
        __package__,
        "comparison.html",
        comparison=comparison,
        entries=comparison.entries,
        winner=comparison.winner,
        split=comparison.split,
        dataset=dataset,
        file_name=Path(dataset.name).name,
        skipped_rows=skipped_rows,
        costs=curves.Costs.assumed(comparison.winner),
        confusion=ConfusionCounts.from_figures,
        block_colours={
            block: curves.BLOCK_COLOURS[block] for block in comparison.winner.evaluations
        },
        duplicates=duplicates,
        curves=curves,
        data_views=data_views,
        net_views=net_views,
        colours=figure,
    )
