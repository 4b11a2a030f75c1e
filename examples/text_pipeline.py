"""A text classifier in a Pipeline, tuned by GridSearchCV. The reviews are generated, so nothing is downloaded."""

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import Pipeline

from fastlin import LogisticRegression

PHRASES = {
    "liked": ["wonderful", "moving", "funny", "not bad", "never dull"],
    "disliked": ["dull", "bad", "tedious", "not funny", "hardly moving"],
}
FILLER = ["the", "film", "plot", "was", "and", "cast", "quite", *(f"name{number}" for number in range(500))]

rng = np.random.default_rng(0)
labels = rng.choice(list(PHRASES), 2000)
texts = [" ".join(rng.permutation([*rng.choice(PHRASES[label], 2), *rng.choice(FILLER, 20)])) for label in labels]
texts, new_texts, labels, new_labels = train_test_split(texts, labels, random_state=0)

pipeline = Pipeline([("words", TfidfVectorizer(ngram_range=(1, 2))), ("model", LogisticRegression())])
search = GridSearchCV(pipeline, {"model__C": [1, 30], "model__l1_ratio": [0, 1]}, cv=3).fit(texts, labels)

words, model = search.best_estimator_["words"], search.best_estimator_["model"]
accuracy = search.score(new_texts, new_labels)
kindest = words.get_feature_names_out()[np.argsort(-model.coef_[0])[:5]]
print(f"{search.best_params_}: accuracy {accuracy:.3f}, within {model.duality_gap_:.0e} of the optimum")
print(f"{np.count_nonzero(model.coef_)} of {model.coef_.size} terms are used; most for {model.classes_[1]}: {kindest}")
