//! Reads nginx's form of a length of time, which both settings and a request's variables may hold.

use std::time::Duration;

/// Such as `90`, `90s`, `1m30s` or `500ms`.
pub fn parse(text: &str) -> Option<Duration> {
    const DAY: u64 = 86_400_000;
    const MILLISECONDS: [(&str, u64); 9] = [
        ("ms", 1),
        ("", 1_000),
        ("s", 1_000),
        ("m", 60_000),
        ("h", 3_600_000),
        ("d", DAY),
        ("w", 7 * DAY),
        ("M", 30 * DAY),
        ("y", 365 * DAY),
    ];
    let (mut rest, mut total) = (text, Duration::ZERO);
    loop {
        let after_digits = rest.trim_start_matches(|c: char| c.is_ascii_digit());
        let after_unit = after_digits.trim_start_matches(|c: char| c.is_ascii_alphabetic());
        let number = rest[..rest.len() - after_digits.len()].parse::<u32>().ok();
        let unit = &after_digits[..after_digits.len() - after_unit.len()];
        let (number, (_, unit)) =
            number.zip(MILLISECONDS.into_iter().find(|(name, _)| *name == unit))?;
        total = total.saturating_add(Duration::from_millis(u64::from(number).saturating_mul(unit)));
        rest = after_unit.trim_start();
        if rest.is_empty() {
            // A timer that far off would overflow the clock.
            return Some(total.min(Duration::from_secs(u32::MAX.into())));
        }
    }
}
