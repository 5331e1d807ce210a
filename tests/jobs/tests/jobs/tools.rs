//! The tool information interface.

use rmpi_tests::{TRANSPORTS, case, succeed};

#[test]
fn a_tool_chooses_the_transport_and_sees_its_traffic() {
    for transport in TRANSPORTS {
        succeed(&mut case("tools", transport, 2, &[("pml_ob1_credit", "300k")]));
    }
}
