//! A raise that is still on its way cannot land after its plan has ended.

use futures::future::join_all;
use sandbox::{
    GI,
    operators::Operator,
    proto::{CancelPlanRequest, PlanState},
};
use serde_json::Value;

use crate::Site;

#[tokio::test]
async fn a_raise_that_arrives_after_the_cancel_changes_nothing() {
    join_all([Operator::RabbitMq, Operator::Zalando].map(async |operator| {
        let s = sandbox::Scenario::new(crate::HEADROOM).await;
        let (cluster, proxy) =
            (s.operated(operator.cluster("db").replicas(1)).await, sandbox::proxy::Proxy::start(&s));
        let service = proxy.route(s.service()).args(&["--lease", "4s"]).start().await;
        let site = Site::around(service, cluster, s).await;
        let trap = proxy.hold(&format!("patch {}/db", operator.plural()));
        let plan = site.service.accepted(site.request("15Gi")).await;
        let raise = trap.caught().await;
        site.service.kill();

        let api = site.s.service().args(&["--workers", "0"]).start().await;
        api.client()
            .cancel_plan(CancelPlanRequest { id: plan.id.clone(), ..Default::default() })
            .await
            .unwrap();
        site.service.restart().await;
        site.service.await_state(&plan, PlanState::Cancelled).await;

        assert!(!raise.release().await, "{operator:?}");
        assert_eq!(site.cluster.declared().await, 10 * GI);
        assert_eq!(
            site.cluster.resource().await["metadata"]["annotations"]["headroom.io/fence"],
            Value::Null
        );
    }))
    .await;
}
