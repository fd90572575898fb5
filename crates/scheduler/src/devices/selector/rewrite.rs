//! Prepares a parsed selector: checks its names, makes each part pay for its value, and replaces
//! the few calls that the `cel` crate evaluates otherwise than Kubernetes.

use std::mem::{replace, take};

use cel::{
    Env, ExecutionError, IdedExpr,
    common::{
        ast::{CallExpr, ComprehensionExpr, EntryExpr, Expr, ListExpr, LiteralValue, operators},
        types::DYN_TYPE,
    },
};

use super::{
    budget::{self, PREPAY, STEP, WEIGH},
    functions::{Declared, Ranked, any, boolean, function},
    input::{FIELDS, IN_ORDER, VARIABLE},
    patterns::MATCHES,
    quantity::Quantity,
    version::Version,
};

const EQUALS: &str = "@equals";
/// The variable in which the macros, such as `map` and `all`, gather their result.
const ACCUMULATOR: &str = "@result";
/// The loop variable by which a `cel.bind` is told from a loop.
const NO_LOOP: &str = "#unused";
const HELD: &str = "@held";
const TYPE_NAMES: [&str; 11] = [
    "bool",
    "bytes",
    "double",
    "int",
    "list",
    "map",
    "null_type",
    "optional_type",
    "string",
    "type",
    "uint",
];

/// Returns how deep the expression was.
pub fn prepare(program: &mut IdedExpr, env: &Env) -> Result<usize, String> {
    let mut rewriter = Rewriter { env, variables: Vec::new(), depth: 0, deepest: 0 };
    rewriter.weighed(program)?;
    Ok(rewriter.deepest)
}

pub fn declare(env: &mut Env) -> Declared {
    // A version that is compared with a string is a mistake, which `false` would hide.
    function(env, EQUALS, &[&DYN_TYPE, &DYN_TYPE], |pair| {
        let (left, right) = (any(&pair, 0)?, any(&pair, 1)?);
        let types = [left, right].map(|value| value.get_type().name());
        let is_strict =
            [Quantity::cel_type().name(), Version::cel_type().name()].contains(&types[0]);
        if is_strict && types[0] != types[1] && types[1] != "null_type" {
            return Err(ExecutionError::no_such_overload("==", types.map(String::from).into()));
        }
        boolean(left.equals(right) || right.equals(left))
    })
}

struct Rewriter<'a> {
    env: &'a Env,
    /// Those that enclosing macros have bound, each with its slot if `cel.bind` made it.
    variables: Vec<(String, Option<usize>)>,
    depth: usize,
    deepest: usize,
}

impl Rewriter<'_> {
    fn weighed(&mut self, node: &mut IdedExpr) -> Result<(), String> {
        self.parts(node)?;
        *node = call(WEIGH, [take(node)]);
        Ok(())
    }

    /// What a field or an item is taken from. Variables and the device are read in place, so their
    /// size does not count.
    fn container(&mut self, node: &mut IdedExpr) -> Result<(), String> {
        if !matches!(node.expr, Expr::Ident(_)) && !self.is_in_device(node) {
            return self.weighed(node);
        }
        self.parts(node)?;
        *node = call(STEP, [take(node)]);
        Ok(())
    }

    fn variable(&self, name: &str) -> Option<Option<usize>> {
        self.variables.iter().rfind(|(bound, _)| bound == name).map(|(_, slot)| *slot)
    }

    fn is_in_device(&self, node: &IdedExpr) -> bool {
        match &node.expr {
            Expr::Ident(name) => name == VARIABLE && self.variable(name).is_none(),
            Expr::Select(select) => self.is_in_device(&select.operand),
            Expr::Call(call) if call.func_name == operators::INDEX => {
                call.args.first().is_some_and(|container| self.is_in_device(container))
            }
            _ => false,
        }
    }

    fn parts(&mut self, node: &mut IdedExpr) -> Result<(), String> {
        self.depth += 1;
        self.deepest = self.deepest.max(self.depth);
        match &mut node.expr {
            Expr::Literal(_) => {}
            Expr::Ident(name) => match self.variable(name) {
                Some(Some(slot)) => *name = format!("@index{slot}"),
                None if name != VARIABLE && !TYPE_NAMES.contains(&name.as_str()) => {
                    return Err(format!("unknown variable {name}"));
                }
                _ => {}
            },
            Expr::Select(select) => {
                let is_name = matches!(select.operand.expr, Expr::Ident(_));
                if is_name
                    && self.is_in_device(&select.operand)
                    && !FIELDS.contains(&&*select.field)
                {
                    let (field, known) = (&select.field, FIELDS.join(", "));
                    return Err(format!("device has no field {field}; it has {known}"));
                }
                self.container(&mut select.operand)?;
            }
            Expr::List(list) => list.elements.iter_mut().try_for_each(|item| self.weighed(item))?,
            Expr::Map(map) => {
                for entry in &mut map.entries {
                    if let EntryExpr::MapEntry(entry) = &mut entry.expr {
                        self.weighed(&mut entry.key)?;
                        self.weighed(&mut entry.value)?;
                    }
                }
            }
            Expr::Comprehension(fold) if fold.iter_var == NO_LOOP => {
                *node = self.bind(take(fold))?
            }
            Expr::Comprehension(fold) => self.comprehension(fold)?,
            Expr::Call(written) => *node = self.call(take(written))?,
            Expr::Struct(message) => return Err(format!("unknown type {}", message.type_name)),
            Expr::Unspecified => return Err("the expression is incomplete".into()),
        }
        self.depth -= 1;
        Ok(())
    }

    /// Kubernetes evaluates a bound value only if it is used, so an unused one cannot fail. In the
    /// `cel` crate, only the slots of a block do that. A block hides as many of the enclosing
    /// blocks' slots as it has itself, so the value takes a slot above all that are inside it.
    fn bind(&mut self, bind: ComprehensionExpr) -> Result<IdedExpr, String> {
        let ComprehensionExpr { accu_var: name, accu_init: mut value, result: mut body, .. } = bind;
        let slot = nested_binds(&value).max(nested_binds(&body));
        let (depth, deepest) = (self.depth, replace(&mut self.deepest, self.depth));
        self.weighed(&mut value)?;
        // The value is evaluated on top of the stack of its first use.
        self.depth = self.deepest;
        self.variables.push((name, Some(slot)));
        self.weighed(&mut body)?;
        self.variables.pop();
        (self.depth, self.deepest) = (depth, self.deepest.max(deepest));

        let mut slots = vec![IdedExpr::default(); slot];
        slots.push(value);
        Ok(call("cel.@block", [node(Expr::List(ListExpr::new(slots))), body]))
    }

    fn comprehension(&mut self, fold: &mut ComprehensionExpr) -> Result<(), String> {
        self.weighed(&mut fold.iter_range)?;
        fold.iter_range = call(IN_ORDER, [take(&mut fold.iter_range)]);
        self.weighed(&mut fold.accu_init)?;
        let outer = self.variables.len();
        let names = [&fold.accu_var, &fold.iter_var].into_iter().chain(&fold.iter_var2);
        self.variables.extend(names.map(|name| (name.clone(), None)));
        if !matches!(fold.loop_cond.expr, Expr::Literal(_)) {
            self.weighed(&mut fold.loop_cond)?;
        }
        self.around_accumulator(&mut fold.loop_step)?;
        self.around_accumulator(&mut fold.result)?;
        self.variables.truncate(outer);
        Ok(())
    }

    /// The interpreter knows a macro by its shape, and then puts off an error, or appends in place
    /// instead of copying the result at each turn. So a constant condition and the parts around the
    /// accumulator must stay as they are.
    fn around_accumulator(&mut self, node: &mut IdedExpr) -> Result<(), String> {
        if !accumulates(node) {
            return self.weighed(node);
        }
        let Expr::Call(step) = &mut node.expr else { return Ok(()) };
        self.depth += 1;
        for part in &mut step.args {
            match part.expr {
                Expr::List(_) => self.parts(part)?,
                _ => self.around_accumulator(part)?,
            }
        }
        self.depth -= 1;
        Ok(())
    }

    fn call(
        &mut self,
        CallExpr { mut func_name, mut target, mut args }: CallExpr,
    ) -> Result<IdedExpr, String> {
        if let Some(Expr::Ident(prefix)) = target.as_ref().map(|target| &target.expr) {
            let qualified = format!("{prefix}.{func_name}");
            if self.env.function(&qualified).is_some() {
                (func_name, target) = (qualified, None);
            }
        }
        // An operator's name has a character that a function's cannot have.
        let is_operator = !func_name.chars().all(|it| it.is_alphanumeric() || "_.".contains(it));
        if !is_operator && self.env.function(&func_name).is_none() {
            return Err(format!("unknown or unsupported function {func_name}"));
        }
        let is_method = target.is_some();
        args.splice(0..0, target.map(|target| *target));
        for (position, part) in args.iter_mut().enumerate() {
            match (func_name.as_str(), position) {
                (operators::INDEX | operators::OPT_INDEX | operators::OPT_SELECT, 0) => {
                    self.container(part)?;
                }
                _ => self.weighed(part)?,
            }
        }
        Ok(match (func_name.as_str(), &mut args[..]) {
            (operators::EQUALS, _) => call(EQUALS, args),
            ("matches", [_, _]) => call(MATCHES, args),
            // The fallback must not be evaluated, and fail, if it is not needed.
            (name @ ("or" | "orValue"), [optional, fallback]) if is_method => {
                let present = if name == "or" { held() } else { method("value", vec![held()]) };
                let choice = [method("hasValue", vec![held()]), present, take(fallback)];
                hold(take(optional), call(operators::CONDITIONAL, choice))
            }
            (name, _) if budget::price_of(name).is_some() => prepaid(name, is_method, args),
            (name, _) if is_method => method(name, args),
            (name, _) => call(name, args),
        })
    }
}

/// How many levels of `cel.bind` the expression has.
fn nested_binds(node: &IdedExpr) -> usize {
    let parts: Vec<&IdedExpr> = match &node.expr {
        Expr::Call(call) => call.args.iter().chain(call.target.as_deref()).collect(),
        Expr::Select(select) => vec![&select.operand],
        Expr::List(list) => list.elements.iter().collect(),
        Expr::Map(map) => (map.entries.iter())
            .flat_map(|entry| match &entry.expr {
                EntryExpr::MapEntry(entry) => vec![&entry.key, &entry.value],
                EntryExpr::StructField(field) => vec![&field.value],
            })
            .collect(),
        Expr::Comprehension(fold) => {
            vec![&fold.iter_range, &fold.accu_init, &fold.loop_cond, &fold.loop_step, &fold.result]
        }
        _ => Vec::new(),
    };
    let is_bind = matches!(&node.expr, Expr::Comprehension(fold) if fold.iter_var == NO_LOOP);
    parts.into_iter().map(nested_binds).max().unwrap_or(0) + usize::from(is_bind)
}

fn accumulates(node: &IdedExpr) -> bool {
    match &node.expr {
        Expr::Ident(name) => name == ACCUMULATOR,
        Expr::Call(call) => call.args.iter().any(accumulates),
        _ => false,
    }
}

/// Evaluates the arguments once, charges the function's price for them, and then calls it.
fn prepaid(name: &str, is_method: bool, arguments: Vec<IdedExpr>) -> IdedExpr {
    let literal = |value| node(Expr::Literal(value));
    let item = |index| call(operators::INDEX, [held(), literal(LiteralValue::Int(index))]);
    let items: Vec<_> = (0..arguments.len() as i64).map(|index| item(index.into())).collect();
    let list = node(Expr::List(ListExpr::new(arguments)));
    let paid = call(PREPAY, [literal(LiteralValue::String(name.to_owned().into())), list]);
    hold(paid, if is_method { method(name, items) } else { call(name, items) })
}

/// Evaluates the value, and then `body`, in which it is [`held`].
fn hold(value: IdedExpr, body: IdedExpr) -> IdedExpr {
    node(Expr::Comprehension(Box::new(ComprehensionExpr {
        iter_range: node(Expr::List(ListExpr::default())),
        accu_var: HELD.into(),
        accu_init: value,
        result: body,
        ..Default::default()
    })))
}

fn held() -> IdedExpr {
    node(Expr::Ident(HELD.into()))
}

fn call(name: &str, arguments: impl Into<Vec<IdedExpr>>) -> IdedExpr {
    node(Expr::Call(CallExpr { func_name: name.into(), target: None, args: arguments.into() }))
}

/// The first argument is the receiver.
fn method(name: &str, arguments: Vec<IdedExpr>) -> IdedExpr {
    let mut arguments = arguments.into_iter();
    let target = arguments.next().map(Box::new);
    node(Expr::Call(CallExpr { func_name: name.into(), target, args: arguments.collect() }))
}

fn node(expr: Expr) -> IdedExpr {
    IdedExpr { id: 0, expr }
}
