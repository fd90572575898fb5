//! A scrape in Prometheus's text format.

use std::collections::BTreeMap;

#[derive(Debug)]
pub struct Metrics(Vec<Sample>);

impl Metrics {
    /// Fails the test on a malformed or repeated series, as Prometheus would fail the scrape.
    pub fn parse(text: &str) -> Self {
        let mut samples: Vec<Sample> = Vec::new();
        for line in text.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
            let sample = Sample::parse(line).unwrap_or_else(|| panic!("not a sample: {line}"));
            let same = |other: &Sample| other.name == sample.name && other.labels == sample.labels;
            assert!(!samples.iter().any(same), "a repeated series: {line}");
            samples.push(sample);
        }
        Self(samples)
    }

    /// The sum of the series of `name` that have `labels`. An absent label equals an empty one.
    pub fn sum(&self, name: &str, labels: &[(&str, &str)]) -> f64 {
        let matches = |sample: &&Sample| {
            labels.iter().all(|&(label, value)| sample.labels.get(label).map_or("", |v| v) == value)
        };
        self.named(name).filter(matches).map(|sample| sample.value).sum()
    }

    /// The labels of each series of `name`.
    pub fn series(&self, name: &str) -> Vec<&BTreeMap<String, String>> {
        self.named(name).map(|sample| &sample.labels).collect()
    }

    fn named(&self, name: &str) -> impl Iterator<Item = &Sample> {
        self.0.iter().filter(move |sample| sample.name == name)
    }
}

#[derive(Debug)]
struct Sample {
    name: String,
    labels: BTreeMap<String, String>,
    value: f64,
}

impl Sample {
    fn parse(line: &str) -> Option<Self> {
        let (series, value) = line.rsplit_once(' ')?;
        let (name, mut rest) = series.split_once('{').unwrap_or((series, "}"));
        let mut labels = BTreeMap::new();
        while rest != "}" {
            let (label, quoted) = rest.split_once('=')?;
            // A label's value is quoted and escaped like a JSON string.
            let mut strings = serde_json::Deserializer::from_str(quoted).into_iter::<String>();
            labels.insert(label.to_owned(), strings.next()?.ok()?);
            rest = quoted[strings.byte_offset()..].trim_start_matches(',');
        }
        Some(Self { name: name.to_owned(), labels, value: value.parse().ok()? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sums_the_series_whose_labels_match_whatever_their_values_hold() {
        let metrics = Metrics::parse(
            "# TYPE hits counter\nhits{path=\"/a,\\\"}\",status=\"200\"} 2\nhits{status=\"200\"} 3\nup 1\n",
        );
        assert_eq!(metrics.sum("hits", &[("status", "200")]), 5.0);
        assert_eq!(metrics.sum("hits", &[("path", "/a,\"}")]), 2.0);
        assert_eq!(metrics.sum("hits", &[("path", "")]), 3.0);
        assert_eq!(metrics.sum("up", &[]), 1.0);
    }
}
