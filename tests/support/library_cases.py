"""Calls of scikit-learn and SciPy, one on a line, for `run_libraries.py`."""

# ruff: noqa: E501

FIRST = """
    fitted(decomposition.PCA(3, svd_solver="full"), X)
    fitted(preprocessing.StandardScaler(), X)
    fitted(linear_model.Ridge(solver="svd"), X, y)
    fitted(discriminant_analysis.LinearDiscriminantAnalysis(), X, labels)
    fitted(mixture.GaussianMixture(3, init_params="random_from_data", random_state=0), X)
    stats.zscore(X)
    stats.skew(X)
    stats.kurtosis(X)
    stats.gmean(w)
    stats.entropy(p, w)
    stats.ttest_ind(y, u)
    fft.rfft(u)
    fft.ifft(u)
    fft.dct(u)
    signal.fftconvolve(y, u)
    signal.hilbert(u)
    special.softmax(X, axis=1)
"""

ESTIMATORS = """
    fitted(decomposition.PCA(), X)
    fitted(decomposition.PCA(0.9, svd_solver="full", whiten=True), X)
    fitted(decomposition.PCA("mle", svd_solver="full"), X)
    fitted(decomposition.PCA(3, svd_solver="covariance_eigh", whiten=True, copy=False), X)
    fitted(decomposition.PCA(3, svd_solver="randomized", power_iteration_normalizer="QR", random_state=0), X)
    decomposition.PCA(3).fit_transform(X.T)
    fitted(preprocessing.StandardScaler(with_mean=False, copy=False), X, sample_weight=w)
    preprocessing.StandardScaler().partial_fit(X[:60]).partial_fit(holes).transform(holes)
    preprocessing.StandardScaler().fit_transform(counts)
    fitted(linear_model.Ridge(0.5, solver="svd", fit_intercept=False), X, Y, sample_weight=w)
    fitted(linear_model.Ridge(solver="svd", copy_X=False), X, Y, sample_weight=w)
    fitted(linear_model.Ridge(), X, y)
    fitted(discriminant_analysis.LinearDiscriminantAnalysis(), X, binary)
    fitted(discriminant_analysis.LinearDiscriminantAnalysis(n_components=1, priors=[0.2, 0.3, 0.5]), X, labels)
    fitted(mixture.GaussianMixture(2, covariance_type="tied", init_params="random", random_state=0), X)
    fitted(mixture.GaussianMixture(3, covariance_type="diag", init_params="random_from_data", n_init=2, random_state=0), X)
    fitted(mixture.GaussianMixture(3, covariance_type="spherical", init_params="random", random_state=0), X)
    fitted(mixture.GaussianMixture(2, init_params="random", means_init=X[:2], weights_init=w[:2] * 0 + 0.5, precisions_init=xp.stack([xp.eye(6, dtype=X.dtype)] * 2), random_state=0), X)
    (g := mixture.GaussianMixture(2, init_params="random_from_data", random_state=0)).fit_predict(X), g.bic(X), g.aic(X)
    fitted(preprocessing.MinMaxScaler(clip=True), X)
    fitted(preprocessing.MaxAbsScaler(), X)
    fitted(preprocessing.Normalizer(), X)
    fitted(preprocessing.Binarizer(), X)
    fitted(preprocessing.KernelCenterer(), X @ X.T)
    fitted(preprocessing.PolynomialFeatures(), X)
    fitted(preprocessing.LabelEncoder(), labels)
    fitted(naive_bayes.GaussianNB(), X, labels, sample_weight=w)
    fitted(linear_model.RidgeCV(), X, y)
    fitted(linear_model.RidgeCV(gcv_mode="eigen", alpha_per_target=True), X, Y)
    fitted(kernel_approximation.Nystroem(n_components=10, random_state=0), X)
    pipeline.make_pipeline(preprocessing.StandardScaler(), decomposition.PCA(3), linear_model.Ridge(solver="svd")).fit(X, y).predict(X)
    model_selection.train_test_split(X, y, random_state=0)
    model_selection.cross_val_predict(linear_model.Ridge(solver="svd"), X, y, cv=3)
    model_selection.GridSearchCV(linear_model.Ridge(solver="svd"), {"alpha": [0.1, 10]}, cv=3).fit(X, y).predict(X)
"""

METRICS = """
    metrics.accuracy_score(labels, guesses, sample_weight=w), metrics.zero_one_loss(labels, guesses), metrics.hamming_loss(labels, guesses)
    metrics.precision_recall_fscore_support(labels, guesses), metrics.f1_score(labels, guesses, average="weighted"), metrics.jaccard_score(labels, guesses, average="macro")
    metrics.roc_curve(binary, p, drop_intermediate=False), metrics.precision_recall_curve(binary, p), metrics.det_curve(binary, p), metrics.average_precision_score(binary, p)
    metrics.r2_score(Y, X[:, :2]), metrics.explained_variance_score(y, u), metrics.mean_squared_error(y, u, sample_weight=w), metrics.max_error(y, u)
    metrics.median_absolute_error(y, u), metrics.mean_absolute_percentage_error(y, u), metrics.d2_pinball_score(y, u, sample_weight=w)
    metrics.mean_poisson_deviance(w, p), metrics.mean_tweedie_deviance(w, p, power=1.5), metrics.root_mean_squared_log_error(w, p)
    pairwise.cosine_similarity(X), pairwise.euclidean_distances(X[:40], X[40:]), pairwise.rbf_kernel(X), pairwise.polynomial_kernel(X)
    pairwise.manhattan_distances(X), pairwise.laplacian_kernel(X), pairwise.chi2_kernel(abs(X)), pairwise.paired_cosine_distances(X, X * X)
    metrics.pairwise_distances_argmin(X, X[:5]), metrics.calinski_harabasz_score(X, labels), metrics.davies_bouldin_score(X, labels)
"""

SCIPY = """
    stats.describe(X)
    stats.moment(X, order=[2, 3]), stats.sem(X), stats.variation(w), stats.zmap(y, u)
    stats.hmean(w), stats.pmean(w, 3, weights=p), stats.gstd(w), stats.gzscore(w)
    stats.tmean(y, (-1, 3)), stats.tvar(y, (-1, 3)), stats.tmin(y, 0), stats.tmax(y, 0), stats.tsem(y)
    stats.trim_mean(X, 0.1), stats.sigmaclip(u, 2, 2)
    stats.circmean(u), stats.circvar(u), stats.circstd(u), stats.directional_stats(X).mean_direction
    stats.kstat(u, 3), stats.kstatvar(u)
    stats.quantile(X, 0.3), stats.iqr(X, axis=0), stats.median_abs_deviation(X)
    stats.mode(counts), stats.rankdata(counts, axis=0)
    stats.skew(holes), stats.zscore(counts)
    stats.differential_entropy(u), stats.boxcox_llf(0.5, w), stats.yeojohnson_llf(0.5, u)
    stats.ttest_1samp(X, 0.1), stats.ttest_rel(y, u), stats.ttest_ind(y, u, equal_var=False)
    stats.ttest_1samp(u, 0.1).confidence_interval()
    stats.pearsonr(y, u), stats.spearmanrho(y, u), stats.chatterjeexi(y, u)
    stats.chisquare(w), stats.power_divergence(w, lambda_=0), stats.combine_pvalues(p)
    stats.normaltest(u), stats.skewtest(u), stats.kurtosistest(u), stats.jarque_bera(u)
    stats.f_oneway(y, u, w), stats.bartlett(y, u), stats.levene(w, u)
    stats.kruskal(y, u), stats.friedmanchisquare(y, u, w), stats.fligner(y, u), stats.mood(y, u)
    stats.mannwhitneyu(y, u), stats.wilcoxon(y, u), stats.brunnermunzel(y, u), stats.ansari(y, u)
    stats.alexandergovern(y, u).pvalue, stats.epps_singleton_2samp(y, u), stats.false_discovery_control(p)
    stats.ks_1samp(u, special.ndtr), stats.cramervonmises(u, special.ndtr).pvalue
    stats.bootstrap((u,), lambda x, axis: xp.mean(x, axis=axis), n_resamples=99, rng=0).confidence_interval
    stats.permutation_test((y, u), lambda a, b, axis: xp.mean(a - b, axis=axis), n_resamples=99, rng=0).pvalue
    fft.fft(u, 64), fft.irfft(u), fft.hfft(u), fft.ihfft(u)
    fft.fft2(X), fft.ifftn(X, norm="ortho"), fft.rfft2(X), fft.irfftn(X), fft.hfft2(X), fft.ihfftn(X)
    fft.fftshift(X), fft.ifftshift(u), fft.fftfreq(9, 0.1, xp=xp), fft.rfftfreq(8, xp=xp)
    fft.idct(u, norm="ortho"), fft.dst(u, 1), fft.dctn(X), fft.idstn(x=X, type=3)
    fft.fht(w, 0.1, 0.5), fft.ifht(w, 0.1, 0.5)
    signal.fftconvolve(X, X[:3, :3], mode="same"), signal.oaconvolve(u, y[:5]), signal.correlate(y, u, method="fft")
    signal.hilbert2(X), signal.envelope(u)
    signal.resample(u, 50), signal.resample(X, 200, window="hann")
    signal.vectorstrength(w, 0.7), signal.gauss_spline(u, 3), signal.get_window("hann", 16, xp=xp)
    signal.freqz(u[:8], worN=32), signal.freqs(u[:3], w[:4], worN=w), signal.freqz_zpk(u[:2], p[:3], 2, worN=16)
    signal.firwin(15, xp.asarray([0.3])), signal.savgol_coeffs(7, 2, xp=xp), signal.bilinear_zpk(-w[:2], -p[:3], 2.0, 10)
    special.logsumexp(X, axis=0), special.log_softmax(X, axis=1), special.logsumexp(u, b=w)
    special.erf(u), special.ndtri(p), special.gammaln(w), special.expit(u), special.xlogy(w, p), special.digamma(w)
    special.gammaincc(w, p), special.betainc(2, w, p), special.stdtr(w, u)
    integrate.trapezoid(y, u), integrate.cumulative_trapezoid(X, axis=0), integrate.cumulative_simpson(u, dx=0.1), integrate.romb(u[:65])
    integrate.tanhsinh(lambda t: xp.exp(-t * t), -w[:3], w[:3]).integral
    integrate.cubature(lambda t: xp.sum(t * t, axis=-1), 0 * w[:2], w[:2]).estimate
    differentiate.derivative(xp.sin, u[:4]).df
    elementwise.find_root(lambda t, c: t**3 - c, (0 * w, w + 1), args=(w,)).x
    optimize.rosen(u), optimize.rosen_der(u), optimize.rosen_hess(u[:5])
    vq.whiten(X)
    linalg.block_diag(X[:2], X[:3]), linalg.fiedler(u), linalg.orthogonal_procrustes(X, X * X)
    transform.Rotation.from_rotvec(X[:, :3]).apply(X[:, 3:]), transform.Rotation.from_quat(X[:, :4]).as_matrix()
    interpolate.RBFInterpolator(X[:20, :2], y[:20])(X[20:, :2])
"""

WITH_HOST_SOLVERS = """
    fitted(linear_model.LogisticRegression(C=0.01, tol=1e-9), X, labels)
    fitted(linear_model.LogisticRegression(C=0.01, tol=1e-9, class_weight="balanced"), X, binary)
    fitted(linear_model.PoissonRegressor(tol=1e-9), X, xp.exp(X[:, 0] / 5))
"""

THROUGH_THE_HOST = """
    signal.convolve(y, u[:5], method="direct"), signal.correlate(y, u[:5]), signal.convolve2d(X, X[:2, :2])
    signal.lfilter(w[:3], xp.asarray([1.0, 0.5]), u), signal.sosfiltfilt(signal.butter(2, xp.asarray(0.2), output="sos"), u)
    signal.filtfilt(*signal.butter(2, xp.asarray(0.2)), u), signal.resample_poly(u, 3, 2)
    signal.detrend(u), signal.medfilt(u), signal.savgol_filter(u, 7, 2), signal.wiener(u)
    ndimage.gaussian_filter(X, 1.0)
    special.j0(u)
    vq.vq(X, X[:3]), vq.kmeans2(X, X[:3]), hierarchy.linkage(X)
    interpolate.CubicSpline(xp.sort(u), y)(p)
    preprocessing.LabelBinarizer().fit_transform(labels)
    fitted(linear_model.RidgeClassifier(solver="svd"), X, labels)
    fitted(linear_model.RidgeClassifierCV(), X, labels)
    calibration.CalibratedClassifierCV(discriminant_analysis.LinearDiscriminantAnalysis(), method="temperature", cv=2).fit(X, binary).predict_proba(X)
    metrics.confusion_matrix(labels, guesses), metrics.balanced_accuracy_score(labels, guesses), metrics.cohen_kappa_score(labels, guesses)
    metrics.log_loss(binary, p), metrics.brier_score_loss(binary, p), metrics.d2_log_loss_score(binary, p)
    stats.lmoment(u)
    mixture.GaussianMixture(2, init_params="random_from_data", random_state=0).fit(X).sample(5)
"""


def lines(*texts):
    return [line.strip() for text in texts for line in text.strip().splitlines()]
