use lodesman_objects::devices::{Amount, Attribute, Capacity, QualifiedName};
use proptest::{prelude::*, sample::select, test_runner::RngSeed};

use super::*;

const DRIVER: &str = "gpu.example.com";
const TOO_COSTLY: &str = "cost limit of 1000000 exceeded";

fn name(domain: &str, id: &str) -> QualifiedName {
    QualifiedName { domain: domain.into(), id: id.into() }
}

fn gpu() -> Device {
    let value = Amount { quantity: "80Gi".parse().unwrap(), written: "80Gi".into() };
    let memory = name(DRIVER, "memory");
    Device {
        name: "gpu-3".into(),
        reach: None,
        attributes: [
            (name(DRIVER, "model"), Attribute::Text("a100".into())),
            (name(DRIVER, "index"), Attribute::Int(3)),
            (name(DRIVER, "healthy"), Attribute::Bool(true)),
            (name(DRIVER, "driverVersion"), Attribute::Version("1.10.2".into())),
            (name("resource.kubernetes.io", "pcieRoot"), Attribute::Text("pci0000:00".into())),
        ]
        .into(),
        capacities: [Capacity { name: memory, written_name: "memory".into(), value, policy: None }]
            .into(),
        consumes: [].into(),
        taints: [].into(),
        is_shareable: false,
        binds_to_node: false,
        binding_conditions: [].into(),
        failure_conditions: [].into(),
        unsupported: None,
    }
}

fn compile(expression: &str) -> Result<DeviceSelector, String> {
    let expression = expression
        .replace("GPU", r#"device.attributes["gpu.example.com"]"#)
        .replace("ROOM", r#"device.capacity["gpu.example.com"]"#);
    DeviceSelector::compile(&expression)
}

fn evaluate_on(device: &Device, expression: &str) -> Result<bool, String> {
    compile(expression)?.matches(&DRIVER.into(), device)
}

fn evaluate(expression: &str) -> Result<bool, String> {
    evaluate_on(&gpu(), expression)
}

/// kube-scheduler 1.34.3 gives each of these outcomes.
#[test]
fn the_corpus_has_the_outcomes_of_kube_scheduler() {
    let lines = include_str!("corpus.txt").lines();
    let mut wrong = Vec::new();
    for line in lines.filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let (expected, expression) = line.split_once(' ').unwrap();
        let result = compile(expression).map(|it| it.matches(&DRIVER.into(), &gpu()));
        match (expected, &result) {
            ("true", Ok(Ok(true))) | ("false", Ok(Ok(false))) | ("error", Ok(Err(_))) => {}
            _ => wrong.push(format!("{line}: {result:?}")),
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn lists_of_attributes_and_shareable_devices_are_seen() {
    let links = Attribute::List([Attribute::Int(1), Attribute::Int(4)].into());
    let attributes = [(name(DRIVER, "links"), links), (name(DRIVER, "index"), Attribute::Int(3))];
    let device = Device { attributes: attributes.into(), is_shareable: true, ..gpu() };
    for expression in [
        "device.allowMultipleAllocations",
        "GPU.links.includes(4) && !GPU.links.includes(3) && GPU.links.exists(x, x > 3)",
        "GPU.index.includes(3) && !GPU.index.includes(4)",
    ] {
        assert_eq!(evaluate_on(&device, expression), Ok(true), "{expression}");
    }
    assert_eq!(evaluate("device.allowMultipleAllocations"), Ok(false));
}

/// The API server of 1.34 refuses these, as too new or too costly, so the corpus cannot have them.
#[test]
fn functions_beyond_the_corpus_work() {
    for expression in [
        "type(GPU.index) == int && type(device.attributes) == map && ['a', 'b'].join('-') == 'a-b'",
        "[2, 1, 2].distinct().sort() == [1, 2] && [1, 2].sortBy(x, -x) == [2, 1]",
        "[[1], [2, 3]].flatten().slice(1, 3).reverse() == [3, 2] && lists.range(3) == [0, 1, 2]",
    ] {
        assert_eq!(evaluate(expression), Ok(true), "{expression}");
    }
}

#[test]
fn a_loop_takes_the_keys_of_a_map_in_order() {
    assert_eq!(
        evaluate("GPU.map(id, id) == ['driverVersion', 'healthy', 'index', 'model']"),
        Ok(true)
    );
}

#[test]
fn what_does_not_compile_says_why() {
    let too_long = format!("'{}' == ''", "a".repeat(MAX_LENGTH));
    for (expression, start) in [
        ("", "syntax error at line 1, column "),
        ("true &&\n  )", "syntax error at line 2, column 3: "),
        ("devise.driver == ''", "unknown variable devise"),
        ("[1].all(x, x > 0) && x > 0", "unknown variable x"),
        ("device.model == ''", "device has no field model; it has driver, attributes, capacity, "),
        ("false && isURL('a')", "unknown or unsupported function isURL"),
        ("Gpu{a: 1} == 1", "unknown type Gpu"),
        (&too_long, "the expression is longer than 10240 bytes"),
    ] {
        let error = compile(expression).unwrap_err();
        assert!(error.starts_with(start), "{expression}: {error}");
    }
}

#[test]
fn what_fails_on_a_device_says_why() {
    for (expression, error) in [
        ("GPU.mig", "no such key: mig"),
        ("GPU['a\\nb']", "no such key: a b"),
        ("GPU.model", "the result is of type string, not bool"),
        ("GPU.index / 0 == 1", "division by zero"),
        ("quantity('1GB').isInteger()", r#"quantity: "1GB" is not a quantity, or too large"#),
        ("semver('1.2').major() == 1", r#"semver: "1.2" is not a semantic version"#),
        ("'a'.matches('(')", r#"matches: unclosed group in "(""#),
        ("'a'.matches('((a{1000}){1000}){1000}')", "matches: the regular expression is too large"),
        (
            "GPU.driverVersion == '1.10.2'",
            "found no matching overload for '==' applied to '(kubernetes.Semver, string)'",
        ),
    ] {
        assert_eq!(evaluate(expression), Err(error.into()), "{expression}");
    }
    let long = evaluate(&format!("GPU['{}']", "é".repeat(1000))).unwrap_err();
    assert_eq!(long.chars().count(), MAX_ERROR_LENGTH + "...".len());

    let attributes = [(name(DRIVER, "firmware"), Attribute::Version("new".into()))].into();
    let error = evaluate_on(&Device { attributes, ..gpu() }, "true").unwrap_err();
    assert_eq!(error, r#"gpu.example.com/firmware: "new" is not a semantic version"#);
}

/// `body`, with `x` bound to `seed` and then that many times to `next`.
fn grown(seed: &str, next: &str, times: usize, body: &str) -> String {
    let bindings = format!("cel.bind(x, {next}, ").repeat(times);
    format!("cel.bind(x, {seed}, {bindings}{body}{})", ")".repeat(times))
}

#[test]
fn what_costs_too_much_is_stopped() {
    let with_long_text = |body| grown("'aaaaaaaaaa'", "x + x", 13, body);
    let with_long_list = |body| format!("cel.bind(x, lists.range(20000), {body})");
    let loops = "[0, 1, 2, 3, 4, 5, 6, 7, 8, 9].all(x, ".repeat(12);
    for expression in [
        format!("{loops}true{}", ")".repeat(12)),
        grown("'a'", "x + x", 60, "x == ''"),
        grown("[1]", "[x, x]", 60, "x == []"),
        grown("[1]", &format!("{}x{}", "[".repeat(20), "]".repeat(20)), 20, "x == []"),
        "lists.range(9223372036854775807) == [] || true".into(),
        "[1].exists(x, lists.range(2000000) == []) || true".into(),
        with_long_text("x.replace('', x) == ''"),
        with_long_text("x.split('').join(x) == ''"),
        with_long_text("x.indexOf(x + 'b') == 0"),
        with_long_text("x.matches('(a{100}){100}b')"),
        with_long_text("x.findAll('.*b|a') == []"),
        with_long_list("x.distinct() == []"),
        with_long_list("sets.contains(x, x)"),
        with_long_list("x.all(y, y in x)"),
        with_long_list("x.map(y, x) == []"),
        format!("'a'.matches(r'(?i){}')", r"\p{Any}".repeat(1000)),
    ] {
        assert_eq!(evaluate(&expression), Err(TOO_COSTLY.into()), "{expression}");
    }
    assert_eq!(evaluate("true"), Ok(true), "each evaluation has its own budget");
}

#[test]
fn the_selectors_of_a_pod_share_one_allowance() {
    // The regular expression is charged for a long text, but matches at its start.
    let selector = compile(&grown("'aaaaaaaaaa'", "x + x", 14, "x.matches('^a')")).unwrap();
    let (allowance, driver, device) = (Allowance::default(), DRIVER.into(), gpu());
    let answers = std::iter::from_fn(|| selector.matches_within(&allowance, &driver, &device));
    assert_eq!(answers.take(100).collect::<Vec<_>>(), vec![Ok(true); 3]);
}

#[test]
fn long_loops_are_within_the_limit() {
    for expression in [
        "lists.range(20000).map(x, x + 1).filter(x, x > 1).size() == 19999",
        "lists.range(20000).transformMap(i, x, x).size() == 20000",
        "lists.range(32).all(a, lists.range(32).all(b, GPU.model != string(a + b)))",
        r"lists.range(100).all(x, device.driver.matches(r'^\w+(\.\w+)*$'))",
    ] {
        assert_eq!(evaluate(expression), Ok(true), "{expression}");
    }
}

#[test]
fn no_nesting_overflows_a_small_stack() {
    let shapes = [
        ("(", "true", ")"),
        ("[", "1", "]"),
        ("{1:", "1", "}"),
        ("dyn(", "true", ")"),
        ("true?true:", "true", ""),
        ("", "1", "+1"),
        ("", "device.attributes", ".a"),
        ("", "[1]", ".sortBy(x,x)"),
        ("", "[1]", ".map(x,x>0,x)"),
        ("", "optional.of(1)", ".optMap(x,x)"),
        ("", "'a'", ".replace('a','a')"),
        ("[1].exists_one(x,", "true", ")"),
        ("optional.none().orValue(", "true", ")"),
    ];
    let check = move || {
        for (open, middle, close) in shapes {
            let nested =
                |depth: usize| format!("{}{middle}{}", open.repeat(depth), close.repeat(depth));
            let deepest = compile(&nested(usize::from(MAX_NESTING) - 4)).unwrap();
            let result = deepest.matches(&DRIVER.into(), &gpu());
            assert!(!format!("{result:?}").contains("internal"), "{open}{close}: {result:?}");
            let error = compile(&nested(10_000 / (open.len() + close.len()))).unwrap_err();
            assert_eq!(error, "the expression is nested more than 96 levels deep", "{open}{close}");
        }
        let deep = format!("x{}", "+0".repeat(44));
        assert_eq!(evaluate(&grown("1", &deep, 44, "x == 1")), Ok(true));
        assert_eq!(evaluate(&format!("{}true", "!".repeat(1000))), Ok(true));
        assert_eq!(evaluate(&format!("{}true", "false||".repeat(1400))), Ok(true));
    };
    std::thread::Builder::new().stack_size(512 << 10).spawn(check).unwrap().join().unwrap();
}

fn expressions() -> impl Strategy<Value = String> {
    const LEAVES: &[&str] = &[
        "true",
        "0",
        "-1",
        "9223372036854775807",
        "2u",
        "0.0/0.0",
        "null",
        "''",
        "'é[\\\\Q'",
        "b'a'",
        "[]",
        "[2, 1]",
        "{}",
        "device",
        "device.capacity",
        "GPU",
        "GPU.mig",
        "GPU.driverVersion",
        "ROOM.memory",
        "optional.none()",
    ];
    const FORMS: &[&str] = &[
        "(A + B)",
        "(A * B)",
        "(A == B)",
        "(A < B)",
        "(A || B)",
        "(A in B)",
        "-(A)",
        "(A)[B]",
        "(A)[?B]",
        "(A).?a",
        "[A, B]",
        "{A: B}",
        "(A).map(x, B)",
        "(A).all(k, v, B)",
        "cel.bind(x, A, [x, B])",
        "(A).orValue(B)",
        "(A).matches(B)",
        "(A).find(B)",
        "(A).split(B)",
        "(A).substring(B)",
        "(A).indexOf(B)",
        "(A).format([B])",
        "(A).add(B)",
        "(A).sum()",
        "(A).max()",
        "(A).sort()",
        "quantity(A)",
        "semver(A, B)",
        "string(A)",
        "int(A)",
    ];
    select(LEAVES).prop_map(String::from).prop_recursive(3, 12, 2, |inner| {
        (select(FORMS), inner.clone(), inner).prop_map(|(form, a, b)| {
            form.split('A').map(|part| part.replace('B', &b)).collect::<Vec<_>>().join(&a)
        })
    })
}

fn is_clean(result: &Result<bool, String>) -> bool {
    result.as_ref().err().is_none_or(|error| !error.contains("internal") && !error.contains('\n'))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 500, ..Default::default() })]

    #[test]
    fn any_expression_has_one_answer_or_a_clean_error(expression in expressions()) {
        let selector = compile(&expression).unwrap();
        let [first, second] = [(); 2].map(|()| selector.matches(&DRIVER.into(), &gpu()));
        prop_assert!(is_clean(&first), "{first:?}");
        prop_assert_eq!(first.ok(), second.ok());
    }

    #[test]
    fn damaged_text_has_an_answer_or_a_clean_error(
        expression in expressions(),
        at: prop::sample::Index,
        noise in r#"[\]\[(){}?.,:'"\\`é\n0x-]{1,3}"#,
    ) {
        let mut characters: Vec<_> = expression.chars().collect();
        let at = at.index(characters.len());
        characters.splice(at..=at, noise.chars());
        let result = evaluate(&String::from_iter(characters));
        prop_assert!(is_clean(&result), "{result:?}");
    }

    #[test]
    fn quantities_agree_with_integer_arithmetic(a: i32, b: i32) {
        let sum = i64::from(a) * 1024 * 1000 + i64::from(b);
        let expression = format!("quantity('{a}Ki').add(quantity('{b}m')) == quantity('{sum}e-3')");
        prop_assert_eq!(evaluate(&expression), Ok(true));
    }
}
