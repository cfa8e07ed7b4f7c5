//! How `CANELE_IBVERBS_RULES` is spelt.

use super::value::{SendChannel, Value};

/// Which channel the messages of some sizes take, if it is open.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SendRule {
    /// The longest message that it fits, unless it fits all.
    pub up_to: Option<u64>,
    /// The channel.
    pub channel: SendChannel,
}

/// The last fits every message.
impl Value for Vec<SendRule> {
    fn allowed() -> String {
        let channels = SendChannel::allowed();
        format!(
            "a list such as `2K:ring,connection,datagram`: each rule is {channels}, and all but the last may have a size"
        )
    }

    fn parse(text: &str) -> Option<Self> {
        let rule = |text: &str| {
            let (size, channel) =
                text.split_once(':').map_or((None, text), |(size, channel)| (Some(size), channel));
            let up_to = size.map_or(Some(None), |size| Value::parse(size.trim()))?;
            Some(SendRule { up_to, channel: SendChannel::parse(channel.trim())? })
        };
        let rules: Self = text.split(',').map(rule).collect::<Option<_>>()?;
        rules.last()?.up_to.is_none().then_some(rules)
    }

    fn show(&self) -> String {
        let show = |SendRule { up_to, channel }: &SendRule| {
            up_to.map_or_else(|| channel.to_string(), |size| format!("{size}:{channel}"))
        };
        self.iter().map(show).collect::<Vec<_>>().join(",")
    }
}
