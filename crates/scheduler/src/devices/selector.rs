//! Device selectors: CEL expressions that say whether a device suits a class or a request.
//!
//! The `cel` crate parses and evaluates them. Anyone who can create a claim can write one, so each
//! is rewritten to pay for its own work, and is stopped when it has spent its budget.

mod budget;
mod functions;
mod input;
mod lists;
mod patterns;
mod quantity;
mod rewrite;
#[cfg(test)]
mod tests;
mod version;

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, LazyLock},
};

use cel::{
    Context, DeclarationError, Env, ExecutionError, IdedExpr, ParseErrors, Value,
    common::types::CelBool, extensions,
};
use lodesman_objects::{Name, devices::Device};

pub use self::budget::Allowance;

/// In bytes. It is the API server's limit too.
const MAX_LENGTH: usize = 10 * 1024;
const MAX_NESTING: u16 = 96;
/// In characters. An error may quote a value of any size, and ends up in a pod's status.
const MAX_ERROR_LENGTH: usize = 200;

/// The parser and the interpreter recurse, with large frames in a debug build. These sizes leave a
/// wide margin, which costs nothing, as only the pages that are touched take memory.
const PARSER_STACK: usize = 64 << 20;
const BASE_STACK: usize = 512 << 10;
const STACK_PER_LEVEL: usize = if cfg!(debug_assertions) { 256 << 10 } else { 32 << 10 };

static ENVIRONMENT: LazyLock<Result<Arc<Env>, String>> =
    LazyLock::new(|| environment().map(Arc::new).map_err(|error| error.to_string()));

#[derive(Clone, Debug)]
pub struct DeviceSelector {
    program: Arc<IdedExpr>,
    /// The bytes of stack that an evaluation may need.
    stack: usize,
}

impl DeviceSelector {
    /// Checks the syntax and the names. A wrong type shows only when the selector is evaluated.
    pub fn compile(expression: &str) -> Result<Self, String> {
        if expression.len() > MAX_LENGTH {
            return Err(format!("the expression is longer than {MAX_LENGTH} bytes"));
        }
        let environment = ENVIRONMENT.as_ref()?;
        on_stack(PARSER_STACK, || {
            let parser = environment.parser().max_recursion_depth(MAX_NESTING);
            let mut program = parser.parse(expression).map_err(syntax_error)?;
            let depth = rewrite::prepare(&mut program, environment)?;
            Ok(Self { program: Arc::new(program), stack: BASE_STACK + depth * STACK_PER_LEVEL })
        })
    }

    /// As [`Self::matches`], but gives no answer once the allowance is spent.
    pub fn matches_within(
        &self,
        allowance: &Allowance,
        driver: &Name,
        device: &Device,
    ) -> Option<Result<bool, String>> {
        let answer = (!allowance.is_spent()).then(|| self.matches(driver, device))?;
        allowance.pay_for_last_evaluation();
        Some(answer)
    }

    pub fn matches(&self, driver: &Name, device: &Device) -> Result<bool, String> {
        let mut context = Context::with_env(ENVIRONMENT.clone()?);
        on_stack(self.stack, || {
            context.add_variable_as_val(input::VARIABLE, input::device(driver, device)?);
            let result = budget::within(|| Value::resolve_val(&self.program, &context));
            let value = result.map_err(runtime_error)?;
            let answer = value.downcast_ref::<CelBool>().map(|answer| *answer.inner());
            answer.ok_or_else(|| {
                format!("the result is of type {}, not bool", value.get_type().name())
            })
        })
    }
}

fn environment() -> Result<Env, DeclarationError> {
    let mut environment = Env::stdlib();
    for library in [
        extensions::bindings,
        extensions::lists,
        extensions::network,
        extensions::sets,
        extensions::strings,
        extensions::two_var_comprehensions,
        budget::declare,
        input::declare,
        lists::declare,
        patterns::declare,
        quantity::declare,
        rewrite::declare,
        version::declare,
    ] {
        library(&mut environment)?;
    }
    Ok(environment)
}

/// Runs `work` with that much stack. Should the `cel` crate panic, only this selector fails.
fn on_stack<T>(bytes: usize, work: impl FnOnce() -> Result<T, String>) -> Result<T, String> {
    stacker::maybe_grow(bytes, bytes, || catch_unwind(AssertUnwindSafe(work)))
        .unwrap_or_else(|_| Err("internal error in the CEL library".into()))
        .map_err(|error| one_line(&error))
}

fn syntax_error(ParseErrors { errors }: ParseErrors) -> String {
    if errors.iter().any(|error| error.msg.contains("Recursion limit of")) {
        return format!("the expression is nested more than {MAX_NESTING} levels deep");
    }
    let Some(error) = errors.first() else { return "syntax error".into() };
    let ((line, column), cause) = (error.pos, error.msg.trim_start_matches("Syntax error: "));
    // The list of every token that could have come next is long, and helps nobody.
    let cause = cause.split_once(" expecting {").map_or(cause, |(cause, _)| cause);
    format!("syntax error at line {line}, column {column}: {cause}")
}

fn runtime_error(error: ExecutionError) -> String {
    match error {
        ExecutionError::Interrupted => format!("cost limit of {} exceeded", budget::LIMIT),
        ExecutionError::NoSuchKey(key) => format!("no such key: {key}"),
        ExecutionError::DivisionByZero(_) => "division by zero".into(),
        ExecutionError::RemainderByZero(_) => "modulus by zero".into(),
        ExecutionError::Overflow(..) => "integer overflow".into(),
        ExecutionError::IndexOutOfBounds(Value::Int(at)) => format!("index out of bounds: {at}"),
        ExecutionError::FunctionError { function, message } => format!("{function}: {message}"),
        other => other.to_string(),
    }
}

fn one_line(text: &str) -> String {
    let mut characters = text.chars().map(|it| if it.is_control() { ' ' } else { it });
    let line: String = characters.by_ref().take(MAX_ERROR_LENGTH).collect();
    if characters.next().is_some() { line + "..." } else { line }
}
