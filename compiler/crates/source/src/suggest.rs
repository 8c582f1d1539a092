/// The known name that `given` is most likely a misspelling of.
pub(crate) fn closest<S: AsRef<str>>(given: &str, known: impl IntoIterator<Item = S>) -> Option<S> {
    let allowed = (given.len() / 3).clamp(1, 4);
    let given_lower = given.to_lowercase();
    known
        .into_iter()
        .filter(|name| {
            name.as_ref() != given && name.as_ref().len().abs_diff(given.len()) <= allowed
        })
        .map(|name| {
            (
                strsim::osa_distance(&given_lower, &name.as_ref().to_lowercase()),
                name,
            )
        })
        .filter(|(distance, _)| *distance <= allowed && *distance < given.len())
        .min_by(|(a, a_name), (b, b_name)| (a, a_name.as_ref()).cmp(&(b, b_name.as_ref())))
        .map(|(_, name)| name)
}
