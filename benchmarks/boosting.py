"""Boosting beside XGBoost itself."""

import xgboost

from orangecontrib.forests.engine import BoostedClassifier, BoostedRegressor

from .data import FIELD, Arrays
from .harness import THREADS, Report, chosen, timed


def run() -> None:
    columns = (
        "fit, s",
        "XGBoost, s",
        "fit time ×",
        "predict, s",
        "inplace_predict, s",
        "predict speed ×",
        "our score",
        "XGBoost's",
        "fit peak, MB",
        "XGBoost's",
    )
    with Report("Boosting: fit, and prediction of 200,000 rows", "table", *columns) as report:
        for name in chosen(FIELD):
            data = Arrays.of(name)
            kinds = (
                (BoostedClassifier, xgboost.XGBClassifier)
                if data.classifies
                else (BoostedRegressor, xgboost.XGBRegressor)
            )
            (ours, theirs), many = (kind(n_estimators=100, n_jobs=THREADS) for kind in kinds), data.many_rows()
            timings = [timed(lambda: model.fit(data.x, data.y)) for model in (ours, theirs)]
            fits, peaks = [each.seconds for each in timings], [each.megabytes for each in timings]
            ways = (ours.predict_proba if data.classifies else ours.predict, theirs.get_booster().inplace_predict)
            walks = [timed(lambda: way(many)).seconds for way in ways]
            scores = [data.score(model.predict(data.x_test)) for model in (ours, theirs)]
            report.add(name, *fits, fits[0] / fits[1], *walks, walks[1] / walks[0], *scores, *peaks)
