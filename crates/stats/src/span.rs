//! The range that some scores lie in.

/// The range of some scores. It always holds 0 and 1, so that scores which have been alike so far may yet differ.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Span {
    low: f64,
    high: f64,
}

impl Default for Span {
    fn default() -> Self {
        Self { low: 0.0, high: 1.0 }
    }
}

impl Span {
    /// The span that holds these scores too.
    pub fn with(self, scores: impl IntoIterator<Item = f64>) -> Self {
        let widened = |span: Self, score: f64| Self { low: span.low.min(score), high: span.high.max(score) };
        scores.into_iter().fold(self, widened)
    }

    /// Where a score lies in it, from 0 to 1.
    pub fn fraction(self, score: f64) -> f64 {
        (score - self.low) / self.width()
    }

    /// The score that lies at a fraction of it.
    pub(crate) fn score(self, fraction: f64) -> f64 {
        self.low + fraction * self.width()
    }

    /// From its lowest score to its highest.
    pub fn width(self) -> f64 {
        self.high - self.low
    }
}
