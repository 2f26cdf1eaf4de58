//! What policies make of volumes, as the API shows it.

use super::convert::time;
use crate::{
    growth::outlook::{Outlook, Outlooks, warning_reason},
    proto,
    resize::{
        cluster::{ClusterRef, VolumeRef},
        ebs::Prices,
    },
};

pub fn add_growth(cluster: &mut proto::Cluster, id: &ClusterRef, outlooks: &Outlooks, prices: &Prices) {
    if outlooks.is_empty() {
        return;
    }
    for volume in &mut cluster.volumes {
        let outlook = outlooks.get(&VolumeRef { cluster: id.clone(), volume: volume.name.clone() });
        volume.growth = outlook.map(|outlook| growth(outlook, prices));
    }
}

fn growth(outlook: &Outlook, prices: &Prices) -> proto::Growth {
    let explain = |reason: &str, message: &String| proto::Explanation {
        reason: reason.into(),
        message: message.clone(),
    };
    proto::Growth {
        policy: outlook.policy.to_string(),
        overridden_policies: outlook.overridden.iter().map(ToString::to_string).collect(),
        recommend_only: outlook.only_recommends,
        max_bytes: outlook.max_size.bytes(),
        state: Some(explain(&outlook.state.to_string(), &outlook.message)),
        next: outlook.next.map(|next| proto::NextGrowth {
            target_bytes: next.to.bytes(),
            expected_time: Some(time(next.at)),
            cost: next.added_monthly_usd.map(|usd| super::convert::cost(usd, prices)),
        }),
        warnings: outlook
            .warnings
            .iter()
            .map(|(it, message)| explain(warning_reason(*it), message))
            .collect(),
        decide_time: Some(time(outlook.decided)),
    }
}
