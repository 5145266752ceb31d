//! Kubernetes' quantities.

#![no_main]

use trimtab_api::quantity::Quantity;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(quantity) = text.parse::<Quantity>() else {
        return;
    };
    let printed = quantity.to_string();
    assert_eq!(printed.parse(), Ok(quantity), "printed as {printed}");
    assert_eq!(quantity - quantity, Quantity::ZERO);
    assert_eq!(quantity + quantity, quantity * 2);
    assert_eq!(quantity.value().signum(), quantity.milli_value().signum());
    assert_eq!(
        serde_json::from_value::<Quantity>(text.into()).ok(),
        Some(quantity)
    );
});
