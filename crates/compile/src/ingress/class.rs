//! Decides from its class whether an Ingress is this controller's to serve.

use lodesman_objects::{FieldPath, Ingress, Key};

use crate::{options::Options, shared::store::Store};

const CLASS_ANNOTATION: &str = "kubernetes.io/ingress.class";

/// Why an Ingress is not ours: the field that says so, and a message.
pub(crate) type Foreign = (FieldPath, String);

pub(crate) fn check(ingress: &Ingress, store: &Store, options: &Options) -> Result<(), Foreign> {
    let field = || FieldPath::root("spec").field("ingressClassName");
    if let Some(name) = &ingress.class_name {
        let has_our_name = **name == *options.ingress_class;
        return match store.classes.get(&Key::new("", name.clone())) {
            Some(class) if *class.controller == *options.controller_class => Ok(()),
            Some(_) if has_our_name && options.ingress_class_by_name => Ok(()),
            None if has_our_name && options.from_files => Ok(()),
            Some(class) => {
                Err((field(), format!("the class {name:?} belongs to {:?}", class.controller)))
            }
            None => Err((field(), format!("there is no IngressClass {name:?}"))),
        };
    }
    match ingress.annotation(CLASS_ANNOTATION) {
        Some(name) if name == options.ingress_class => Ok(()),
        Some(name) => Err((
            FieldPath::annotation(CLASS_ANNOTATION),
            format!("its class is {name:?}, not {:?}", options.ingress_class),
        )),
        None if options.from_files || options.watch_ingress_without_class => Ok(()),
        None => Err((field(), "it names no class".into())),
    }
}
