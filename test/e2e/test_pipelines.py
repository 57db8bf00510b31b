"""What LightGBM, XGBoost and scikit-learn export, against their own predictions; and the other
operators of ai.onnx.ml, against ONNX Runtime."""

import lightgbm
import numpy as np
import onnxmltools
import pytest
import skl2onnx
import xgboost
from forests import ML
from onnx import numpy_helper
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn import compose, ensemble, impute, linear_model, neural_network, svm, tree
from sklearn import preprocessing as prepare
from sklearn.pipeline import make_pipeline
from support import Net, assert_close, reference, tensorc

# The second is for SVC's probabilities, which scikit-learn has deprecated.
pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "ignore::FutureWarning"
)
LABELS = {
    "numbers": None,
    "two": np.array([0, 1]),
    "three": np.array([0, 1, 2]),
    "sparse": np.array([-5, 3, 10, 40]),
    "yes or no": np.array(["no", "yes"]),
    "names": np.array(["cat", "dog", "eel, electric"]),
}


def samples(labels, missing):
    """Training rows are whole numbers. Test rows are halves, so they lie on the thresholds."""
    random = np.random.default_rng(0)
    x = random.integers(-6, 7, (400, 5)).astype("f4")
    tests = random.integers(-13, 14, (300, 5)).astype("f4") / 2
    x[:, 4], tests[:, 4] = random.integers(12, size=400), random.integers(13, size=300)
    y = x[:, 0] + x[:, 1] * x[:, 2] / 4 + 4 * (x[:, 4] % 3) + random.standard_normal(400)
    if missing:
        for rows in (x, tests):
            rows[random.random(rows.shape) < 0.1] = np.nan
    if labels is not None:
        y = labels[np.digitize(y, np.quantile(y, np.arange(1, len(labels)) / len(labels)))]
    return x, y, tests


def check(work, estimator, model, tests):
    loaded = work.load(model)
    results = loaded.run(tests)
    if not hasattr(estimator, "classes_"):
        wanted = estimator.predict(tests).astype("f4")
        assert_close([results[0].reshape(wanted.shape)], [wanted])
        return
    classes = estimator.classes_
    assert classes.tolist() in [port.get("labels") for port in loaded.outputs]
    predicted = classes[results[0]] if classes.dtype.kind in "OU" else results[0]
    is_clear = np.ones(len(tests), bool)
    if hasattr(estimator, "predict_proba"):
        wanted = estimator.predict_proba(tests).astype("f4")
        assert_close(results[1:], [wanted])
        # Rounding decides between two classes that tie.
        is_clear = np.diff(np.sort(wanted)[:, -2:])[:, 0] > 1e-6
    else:
        margins = estimator.decision_function(tests).astype("f4")
        assert_close(results[1:], [np.stack([margins, -margins], axis=1)])
    assert is_clear.mean() > 0.9
    np.testing.assert_array_equal(predicted[is_clear], estimator.predict(tests)[is_clear])


INPUT = [("x", FloatTensorType([None, 5]))]


@pytest.mark.parametrize("labels", ["numbers", "two", "names"])
def test_lightgbm(work, labels):
    x, y, tests = samples(LABELS[labels], missing=True)
    kind = lightgbm.LGBMRegressor if labels == "numbers" else lightgbm.LGBMClassifier
    estimator = kind(n_estimators=12, min_data_per_group=5, cat_smooth=1, verbose=-1, n_jobs=1)
    estimator.fit(x, y, categorical_feature=[4])
    assert "||" in str(estimator.booster_.dump_model())
    check(work, estimator, onnxmltools.convert_lightgbm(estimator, initial_types=INPUT), tests)


@pytest.mark.parametrize("labels", ["numbers", "two", "three"])
def test_xgboost(work, labels):
    x, y, tests = samples(LABELS[labels], missing=True)
    kind = xgboost.XGBRegressor if labels == "numbers" else xgboost.XGBClassifier
    categories = {"enable_categorical": True, "feature_types": [*"qqqqc"]}
    estimator = kind(n_estimators=12, n_jobs=1, **categories).fit(x, y)
    check(work, estimator, onnxmltools.convert_xgboost(estimator, initial_types=INPUT), tests)


def scaled(last):
    return make_pipeline(prepare.StandardScaler(), last)


def encoded(last):
    columns = compose.make_column_transformer(
        (prepare.OneHotEncoder(handle_unknown="ignore", sparse_output=False), [4]),
        (prepare.Binarizer(threshold=0.5), [3]),
        (prepare.Normalizer(), [0, 1, 2]),
    )
    return make_pipeline(columns, last)


FEW = {"n_estimators": 11, "random_state": 0}
# Each with its labels, and whether it gets NaN. skl2onnx leaves out where a forest sends those.
ESTIMATORS = {
    "forest": (ensemble.RandomForestRegressor(**FEW), "numbers", False),
    "forest of two": (ensemble.RandomForestClassifier(**FEW), "yes or no", False),
    "forest of four": (ensemble.ExtraTreesClassifier(max_depth=6, **FEW), "sparse", False),
    "one tree": (tree.DecisionTreeClassifier(random_state=0), "names", False),
    "boosting": (ensemble.GradientBoostingClassifier(**FEW), "two", False),
    "logistic": (scaled(linear_model.LogisticRegression()), "names", False),
    "logistic of two": (encoded(linear_model.LogisticRegression()), "two", False),
    "ridge": (make_pipeline(impute.SimpleImputer(), linear_model.Ridge()), "numbers", True),
    "perceptron": (scaled(neural_network.MLPClassifier([9], random_state=0)), "names", False),
    "svr": (scaled(svm.SVR(kernel="poly")), "numbers", False),
    "svc of two": (scaled(svm.SVC(kernel="sigmoid")), "yes or no", False),
    "svc": (scaled(svm.SVC(probability=True, random_state=0)), "sparse", False),
}


@pytest.mark.parametrize("name", ESTIMATORS)
def test_scikit_learn(work, name):
    estimator, labels, missing = ESTIMATORS[name]
    x, y, tests = samples(LABELS[labels], missing)
    check(work, estimator.fit(x, y), skl2onnx.to_onnx(estimator, x[:1]), tests)


def test_preprocessing(work):
    net = Net()
    x = net.input(data=np.float32([[0, 0, 0], [-3, 1, 2], [-1, -2, -4], [2.5, 7, 1]]))
    gaps = net.input(data=np.float32([[np.nan, 1, -0.0], [4, np.nan, 2]]))
    whole = net.input(data=np.int64([[3, -1, 2**40], [7, 3, 0]]))
    keys = net.random.permutation(40).tolist()
    outputs = [
        *(net.Normalizer(x, norm=norm) for norm in ["MAX", "L1", "L2"]),
        net.Scaler(x, offset=[1.0], scale=[0.5]),
        net.Scaler(whole, offset=[1.0, 2.0, 3.0], scale=[2.0, 0.5, 1.0]),
        net.Imputer(gaps, imputed_value_floats=[5.0, 6.0, 7.0], replaced_value_float=np.nan),
        net.Imputer(whole, imputed_value_int64s=[9], replaced_value_int64=3),
        net.Binarizer(x, threshold=1.0),
        net.OneHotEncoder(x, cats_int64s=[2, 0, -3]),
        net.LabelEncoder(whole, keys_int64s=keys, values_floats=net.normal(40).tolist()),
        net.LabelEncoder(gaps, keys_floats=[4.0, np.nan, 0.0], values_int64s=[1, 2, 3]),
        net.LabelEncoder(
            whole,
            keys_tensor=numpy_helper.from_array(np.int64([2**40, -1])),
            values_tensor=numpy_helper.from_array(np.float64([0.1, 0.2])),
            default_tensor=numpy_helper.from_array(np.float64([0.3])),
        ),
        net.ArrayFeatureExtractor(x, [2, 0]),
        net.FeatureVectorizer(x, x, inputdimensions=[2, 5]),
    ]
    net.ml_opset = 4
    for node in net.nodes:
        node.domain = ML
    work.check(net, *outputs, cpus=["native"])


def test_an_unknown_category_can_fail_the_call(work):
    net = Net()
    x = net.input(data=np.int64([[1, 5]]))
    model = work.load(net.model(net.OneHotEncoder(x, cats_int64s=[5, 1], zeros=0, domain=ML)))
    assert model.run(**net.feeds)[0].tolist() == [[[0, 1], [1, 0]]]
    with pytest.raises(tensorc.Error, match="none of the categories"):
        model.run(np.int64([[1, 2]]))


def test_a_label_encoder_gives_and_takes_labels(work):
    net = Net()
    x = net.input(data=np.int64([4, 2, 9]))
    names = net.LabelEncoder(x, keys_int64s=[2, 4], values_strings=["b", "d"], domain=ML)
    back = net.LabelEncoder(names, keys_strings=["d", "z"], values_int64s=[1, 2], domain=ML)
    model = work.load(net.model(names, back))
    got, wanted = model.run(**net.feeds), reference(net.model(names, back), net.feeds)
    assert [model.outputs[0]["labels"][i] for i in got[0]] == wanted[0].tolist()
    assert got[1].tolist() == wanted[1].tolist()


def test_a_machine_with_many_classes_stays_the_size_of_its_file(work):
    net, classes = Net(), 60
    counts = net.random.integers(8, 12, classes).tolist()
    y = net.SVMClassifier(
        net.input(3, 4),
        outputs=2,
        domain=ML,
        classlabels_ints=list(range(classes)),
        vectors_per_class=counts,
        kernel_type="RBF",
        kernel_params=[0.3, 0.0, 0.0],
        support_vectors=net.normal(sum(counts) * 4).tolist(),
        coefficients=net.normal(sum(counts) * (classes - 1)).tolist(),
        rho=net.normal(classes * (classes - 1) // 2).tolist(),
    )
    model = net.model(*y)
    library = work.compile(model)
    assert library.stat().st_size < 3 * model.ByteSize()
    assert_close(tensorc.load(library).run(**net.feeds), reference(model, net.feeds))


def test_linear_models_and_support_vectors(work):
    net = Net()
    x = net.input(6, 4)

    def reals(count):
        return net.normal(count).tolist()

    machine = {"support_vectors": reals(20), "kernel_params": [0.3, 0.5, 3.0]}
    pairs = {"vectors_per_class": [2, 1, 2], "coefficients": reals(10), "rho": reals(3)}
    three = {"outputs": 2, "classlabels_ints": [3, 1, 2]}
    outputs = [
        net.LinearRegressor(x, coefficients=reals(8), intercepts=reals(2), targets=2),
        *net.LinearClassifier(x, coefficients=reals(12), intercepts=reals(3), **three),
        net.SVMRegressor(x, coefficients=reals(4), rho=[0.5], kernel_params=[0.0] * 3),
        net.SVMRegressor(x, coefficients=reals(5), rho=[0.1], n_supports=5, one_class=1, **machine),
        *net.SVMClassifier(x, coefficients=reals(12), rho=[0.5], kernel_params=[0.0] * 3, **three),
    ]
    for kernel in ["LINEAR", "POLY", "RBF", "SIGMOID"]:
        outputs += net.SVMClassifier(x, kernel_type=kernel, **machine, **pairs, **three)
    for node in net.nodes:
        node.domain = ML
    work.check(net, *outputs, cpus=["native"])
