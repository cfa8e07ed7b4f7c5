//! Driver strings, lists of drivers, and the rules that choose interfaces. An input is read as each of them.

#![no_main]

use canele_base::settings::{Driver, DriverChoice, Strategy};
use canele_fuzz::read_setting;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let text = String::from_utf8_lossy(input);
    if let Some(settings) = read_setting("NMAD_DRIVER", &text)
        && let Some(choice) = &settings.driver
    {
        let rails: Vec<DriverChoice> = choice.rails().collect();
        assert!(
            rails.len() == text.split('+').count() && rails.iter().all(|rail| rail.later_rails.is_empty())
        );
        assert_eq!(rails.iter().map(ToString::to_string).collect::<Vec<_>>().join("+"), choice.to_string());
        assert_eq!(settings.strategy() == Strategy::SplitBalance, rails.len() > 1);
        assert!(settings.allows(choice.driver.network()));
    }

    // The first rule about a driver decides, so a later one counts only where the others are silent.
    let list =
        |text: &str| read_setting("PADICO_NETSELECTOR_LIST", text).map(|settings| settings.netselector);
    if let Some(given) = list(&text).filter(|_| !text.trim().is_empty()) {
        let longer = list(&format!("{text},^defaults")).expect("each rule is known");
        for driver in [Driver::Shm, Driver::Tcp, Driver::TcpPosix, Driver::Ibverbs, Driver::Control] {
            assert_eq!(longer.verdict(driver), given.verdict(driver).or(Some(false)));
        }
        assert_eq!(longer.has_multirail(), given.has_multirail());
    }

    canele_transports::fuzzing::interfaces(&text);
});
