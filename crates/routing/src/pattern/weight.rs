//! The work that an expression can take without backtracking, which the step limit does not count.

use fancy_regex::Expr;

/// As much as the longest plain text weighs.
pub(super) const LIMIT: usize = super::SOURCE_LIMIT;
const LOOKAROUND: usize = 32;
/// One that repeats more than `SHORT_REPEAT` times may read the whole text at every position.
const SCANNING_LOOKAROUND: usize = 1000;
const SHORT_REPEAT: usize = 64;

/// A character weighs 1. Least counts and backreferences weigh as if they were written out.
pub(super) fn of(expression: &Expr) -> usize {
    weigh(expression, &mut vec![1])
}

/// `groups` has the weight of each group met so far, by its number.
fn weigh(expression: &Expr, groups: &mut Vec<usize>) -> usize {
    match expression {
        Expr::Repeat { child, lo, .. } => weigh(child, groups).saturating_mul(*lo.max(&1)),
        Expr::Backref { group, .. } => groups.get(*group).copied().unwrap_or(1),
        Expr::LookAround(child, _) => {
            let is_long = |it: &Expr| matches!(it, Expr::Repeat { hi, .. } if *hi > SHORT_REPEAT);
            let scans = child.has_descendant_or_self(is_long);
            let own = if scans { SCANNING_LOOKAROUND } else { LOOKAROUND };
            weigh(child, groups).saturating_add(own)
        }
        Expr::Group(child) => {
            let number = groups.len();
            groups.push(1);
            groups[number] = weigh(child, groups);
            groups[number]
        }
        _ => {
            let weights = expression.children_iter().map(|child| weigh(child, groups));
            weights.fold(0, usize::saturating_add).max(1)
        }
    }
}
