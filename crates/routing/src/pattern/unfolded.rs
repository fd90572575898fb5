//! How long an expression is with its least counts and its backreferences written out.
//! The backtracking engine neither bounds that nor counts it as steps.

use fancy_regex::Expr;

pub(super) fn length(expression: &Expr) -> usize {
    measure(expression, &mut vec![1])
}

/// `groups` has the length of each group met so far, by its number.
fn measure(expression: &Expr, groups: &mut Vec<usize>) -> usize {
    match expression {
        Expr::Repeat { child, lo, .. } => measure(child, groups).saturating_mul(*lo.max(&1)),
        Expr::Backref { group, .. } => groups.get(*group).copied().unwrap_or(1),
        Expr::Group(child) => {
            let number = groups.len();
            groups.push(1);
            groups[number] = measure(child, groups);
            groups[number]
        }
        _ => {
            let lengths = expression.children_iter().map(|child| measure(child, groups));
            lengths.fold(0, usize::saturating_add).max(1)
        }
    }
}
