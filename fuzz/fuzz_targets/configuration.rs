#![no_main]

use feedwatch::config::Config;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let variable = |name: &str| name.starts_with('K').then(|| "a/key+1".to_owned());
    if let Err(mistakes) = Config::parse(text, "/nowhere/feeds.yaml".as_ref(), &variable) {
        assert!(!mistakes.to_string().is_empty());
    }
});
