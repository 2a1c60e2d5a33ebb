"""What the headings in tables of results mean. They show as tooltips."""

MEANINGS = {
    "Training": "The rows that the model learned from. Its figures there are always too good.",
    "Out of bag": "Training rows, each predicted only by the trees that did not see it.",
    "Validation": "Rows that were held out of training.",
    "Spatial blocks": "Rows that were held out together with their neighbours: the score for places with no samples.",
    "Random folds": "Rows that were held out at random, while their neighbours were trained on.",
    "Accuracy": "The share of rows that are right.",
    "Balanced accuracy": "The mean sensitivity of the classes, so that a rare class counts as much as a common one.",
    "Kappa": "Accuracy beyond chance: 0 is guessing, and 1 is perfect.",
    "MCC": "Matthews' correlation of actual and predicted classes: 0 is guessing, and 1 is perfect.",
    "AUC": "The chance that a row of a class gets a higher probability of it than another row: 0.5 is guessing.",
    "TSS": "The true skill statistic, sensitivity + specificity − 1: 0 is guessing, and 1 is perfect.",
    "Sensitivity": "Of the rows that are of the class, the share that is found.",
    "Specificity": "Of the rows that are not of the class, the share that is not taken for it.",
    "Precision": "Of the rows that are predicted as the class, the share that truly is.",
    "F1": "The harmonic mean of sensitivity and precision.",
    "Brier score": "The mean squared error of the probabilities. Lower is better.",
    "R²": "The share of the target's variation that is explained: 0 is no better than its mean, and 1 is perfect.",
    "RMSE": "The root of the mean squared error, in the target's units.",
    "MAE": "The mean absolute error, in the target's units.",
    "p-value": "Of the test that predicted and observed values are unrelated. Almost any model passes it.",
    "Standard error": "Of the slope of the line through predicted against observed values.",
    "User's accuracy": "Of the area that is mapped as the class, the share that truly is.",
    "Producer's accuracy": "Of the area that truly is the class, the share that is mapped so.",
    "Adjusted area": "The class's area, corrected for the map's errors. This is the one to report.",
    "Strength": "How much the pair's joint effect differs from the sum of their own, in the units of the prediction.",
    "Outlier score": "How seldom the row shares a leaf with others of its class. Read it as a ranking.",
    "Neighbours' class": "The commonest class among the other rows in this row's leaves.",
}


def meaning_of(heading: str) -> str | None:
    """Also for a figure of one class or target, such as "F1: oak"."""
    return MEANINGS.get(heading.partition(": ")[0])
