//! The text forms that kubelet takes from Go and from Kubernetes: switches, whole numbers, durations, quantities and
//! lists of CPUs. Each parser returns `None` for a text on which kubelet exits.

use std::ops::RangeInclusive;

/// A second, in the nanoseconds in which durations are counted.
pub const SECOND: i64 = 1_000_000_000;
pub const MILLISECOND: i64 = SECOND / 1000;
const MICROSECOND: i64 = MILLISECOND / 1000;
const MINUTE: i64 = 60 * SECOND;
const HOUR: i64 = 60 * MINUTE;

pub fn switch(text: &str) -> Option<bool> {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Some(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Some(false),
        _ => None,
    }
}

/// Splits off a leading `+` or `-`. The first value says whether it was `-`.
fn split_sign(text: &str) -> (bool, &str) {
    (text.starts_with('-'), text.strip_prefix(['+', '-']).unwrap_or(text))
}

/// Splits a text after its leading digits and points.
fn split_number(text: &str) -> (&str, &str) {
    let end = text.find(|c: char| !c.is_ascii_digit() && c != '.');
    text.split_at(end.unwrap_or(text.len()))
}

/// A whole number in a flag. It may be hexadecimal, binary or, with a leading zero, octal, and `_` may group digits.
pub fn integer(text: &str) -> Option<i64> {
    let (is_negative, unsigned) = split_sign(text);
    let unsigned = unsigned.to_ascii_lowercase();
    if unsigned.split('_').any(str::is_empty) || unsigned.contains(['+', '-']) {
        return None;
    }
    let prefixes = [("0x", 16), ("0b", 2), ("0o", 8)];
    let prefixed = prefixes.into_iter().find_map(|(prefix, radix)| Some((unsigned.strip_prefix(prefix)?, radix)));
    let plain_radix = if unsigned.starts_with('0') { 8 } else { 10 };
    let (digits, radix) = prefixed.unwrap_or((unsigned.as_str(), plain_radix));
    let magnitude = i128::from_str_radix(&digits.replace('_', ""), radix).ok()?;
    i64::try_from(if is_negative { -magnitude } else { magnitude }).ok()
}

/// A duration such as `1h30m`, in nanoseconds. There are no days and no spaces, and only zero needs no unit.
pub fn duration(text: &str) -> Option<i64> {
    let (is_negative, mut rest) = split_sign(text);
    if rest == "0" {
        return Some(0);
    }
    let mut total: i64 = 0;
    loop {
        let (number, after) = split_number(rest);
        let unit_end = after.find(|c: char| c.is_ascii_digit() || c == '.');
        let (unit, after) = after.split_at(unit_end.unwrap_or(after.len()));
        total = total.checked_add(duration_part(number, unit)?)?;
        rest = after;
        if rest.is_empty() {
            return Some(if is_negative { -total } else { total });
        }
    }
}

/// One number of a duration with its unit, in nanoseconds.
fn duration_part(number: &str, unit: &str) -> Option<i64> {
    let unit = match unit {
        "ns" => 1,
        "us" | "\u{b5}s" | "\u{3bc}s" => MICROSECOND,
        "ms" => MILLISECOND,
        "s" => SECOND,
        "m" => MINUTE,
        "h" => HOUR,
        _ => return None,
    };
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if whole.is_empty() && fraction.is_empty() {
        return None;
    }
    let whole: i64 = format!("0{whole}").parse().ok()?;
    let fraction: f64 = format!("0.{fraction}0").parse().ok()?;
    whole.checked_mul(unit)?.checked_add((fraction * unit as f64).round() as i64)
}

/// A duration as Go prints it, such as `1m0s` or `1.5ms`.
pub fn print_duration(nanoseconds: i64) -> String {
    let sign = if nanoseconds < 0 { "-" } else { "" };
    let length = nanoseconds.saturating_abs();
    let in_units = |length: i64, unit: i64| length as f64 / unit as f64;
    let seconds = in_units(length % MINUTE, SECOND);
    let minutes = length % HOUR / MINUTE;
    match length {
        0 => "0s".to_owned(),
        1..MICROSECOND => format!("{sign}{length}ns"),
        MICROSECOND..MILLISECOND => format!("{sign}{}\u{b5}s", in_units(length, MICROSECOND)),
        MILLISECOND..SECOND => format!("{sign}{}ms", in_units(length, MILLISECOND)),
        SECOND..MINUTE => format!("{sign}{seconds}s"),
        MINUTE..HOUR => format!("{sign}{minutes}m{seconds}s"),
        _ => format!("{sign}{}h{minutes}m{seconds}s", length / HOUR),
    }
}

/// An amount of a resource, such as `250m`, `1.5Gi` or `1e9`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Quantity {
    pub amount: f64,
    /// Whether Kubernetes holds it as a whole number. That follows from how it is written: `1.5G` is, `1.5Gi` is not.
    pub is_whole: bool,
}

pub fn quantity(text: &str) -> Option<Quantity> {
    const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    /// The decimal suffixes, each a thousand times the one before. The first is 10 to the power of -9.
    const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];

    if text.is_empty() {
        return None;
    }
    let (is_negative, unsigned) = split_sign(text);
    let (number, suffix) = split_number(unsigned);
    let decimals = number.split_once('.').map_or(0, |(_, fraction)| fraction.len());
    // Kubernetes reads missing digits as zero.
    let magnitude: f64 = format!("0{number}").parse().ok()?;
    let number = if is_negative { -magnitude } else { magnitude };

    if let Some(index) = BINARY.iter().position(|known| *known == suffix) {
        return Some(Quantity { amount: number * 1024_f64.powi(index as i32 + 1), is_whole: decimals == 0 });
    }
    let exponent: i32 = match DECIMAL.iter().position(|known| *known == suffix) {
        Some(index) => 3 * index as i32 - 9,
        None => suffix.strip_prefix(['e', 'E'])?.parse().ok()?,
    };
    let is_whole = usize::try_from(exponent).is_ok_and(|exponent| exponent >= decimals);
    Some(Quantity { amount: number * 10_f64.powi(exponent), is_whole })
}

/// A list of CPUs, such as `0-3,8`.
pub fn cpus(text: &str) -> Option<Vec<RangeInclusive<u32>>> {
    let range = |item: &str| -> Option<RangeInclusive<u32>> {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        let range = first.parse().ok()?..=last.parse().ok()?;
        (!range.is_empty()).then_some(range)
    };
    text.split(',').map(range).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn whole_numbers_are_read_as_go_reads_them() {
        for (text, value) in [("110", 110), ("0x6E", 110), ("010", 8), ("1_000", 1000), ("-1", -1), ("+0", 0)] {
            assert_eq!(integer(text), Some(value), "{text}");
        }
        for text in ["", "110.0", "1e2", "08", "_1", "1__0", "--1", "0x", " 1", "9223372036854775808"] {
            assert_eq!(integer(text), None, "{text}");
        }
    }

    #[test]
    fn durations_are_read_and_printed_as_go_does() {
        for (text, printed) in
            [("90s", "1m30s"), ("1.5h", "1h30m0s"), ("0", "0s"), (".1s", "100ms"), ("-1500us", "-1.5ms"), ("1.s", "1s")]
        {
            assert_eq!(duration(text).map(print_duration).as_deref(), Some(printed));
        }
        for text in ["", "90", "1d", "s", "1h 30m", ".s", "1.2.3s", "9999999h"] {
            assert_eq!(duration(text), None, "{text}");
        }
    }

    #[test]
    fn quantities_are_read_as_kubernetes_reads_them() {
        for (text, amount) in [("1G", 1e9), ("1.5Ki", 1536.0), ("1e9", 1e9), (".5", 0.5), ("-2k", -2e3), ("1E", 1e18)] {
            assert_eq!(quantity(text).map(|quantity| quantity.amount), Some(amount), "{text}");
        }
        for text in ["", "1GB", "1K", "1gi", "1 Gi", "1.2.3", "10%", "1e"] {
            assert_eq!(quantity(text), None, "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::model::seeded())]

        #[test]
        fn a_printed_duration_reads_back(nanoseconds in -1000 * HOUR..1000 * HOUR, shift in 0..50_u32) {
            let nanoseconds = nanoseconds >> shift;
            prop_assert_eq!(duration(&print_duration(nanoseconds)), Some(nanoseconds));
        }

        #[test]
        fn what_reads_as_a_number_has_no_space_and_nothing_panics(text in "[-+0-9._ a-zEGKMé,]{0,24}") {
            let is_read = integer(&text).is_some() || duration(&text).is_some() || quantity(&text).is_some();
            prop_assert!(!(is_read || cpus(&text).is_some()) || !text.contains(' '));
        }
    }
}
