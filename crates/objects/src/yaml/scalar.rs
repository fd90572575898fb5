//! Gives an unquoted scalar its type by the rules of YAML 1.1, which kubectl follows: `yes` is a
//! boolean, and `010` is 8.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scalar<'t> {
    Null,
    Bool(bool),
    Integer(i64),
    Float(f64),
    Text(&'t str),
}

impl<'t> Scalar<'t> {
    pub(super) fn resolve(word: &'t str) -> Self {
        match word {
            "" | "~" | "null" | "Null" | "NULL" => Self::Null,
            "true" | "True" | "TRUE" | "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" => {
                Self::Bool(true)
            }
            "false" | "False" | "FALSE" | "n" | "N" | "no" | "No" | "NO" | "off" | "Off"
            | "OFF" => Self::Bool(false),
            ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" => Self::Float(f64::INFINITY),
            "-.inf" | "-.Inf" | "-.INF" => Self::Float(f64::NEG_INFINITY),
            ".nan" | ".NaN" | ".NAN" => Self::Float(f64::NAN),
            _ => number(word).unwrap_or(Self::Text(word)),
        }
    }
}

fn number(word: &str) -> Option<Scalar<'static>> {
    let unsigned = word.strip_prefix(['+', '-']).unwrap_or(word);
    if !unsigned.starts_with(|c: char| c.is_ascii_digit() || c == '.') {
        return None;
    }
    let sign = if word.starts_with('-') { -1 } else { 1 };
    let unsigned = unsigned.replace('_', "");
    let (radix, digits) = match unsigned.split_at_checked(2) {
        Some(("0x" | "0X", digits)) => (16, digits),
        Some(("0o" | "0O", digits)) => (8, digits),
        Some(("0b" | "0B", digits)) => (2, digits),
        _ if unsigned.starts_with('0') => (8, &*unsigned),
        _ => (10, &*unsigned),
    };
    if !digits.starts_with(['+', '-'])
        && let Ok(integer) = i64::from_str_radix(digits, radix)
    {
        return Some(Scalar::Integer(sign * integer));
    }
    let float = unsigned.parse::<f64>().ok().filter(|float| float.is_finite())?;
    // kubectl passes numbers through JSON, after which 80.0 is 80.
    Some(match float == float as i64 as f64 {
        true => Scalar::Integer(sign * float as i64),
        false => Scalar::Float(sign as f64 * float),
    })
}
