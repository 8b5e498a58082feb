//! The journal catalog, from which `journalctl -x` explains each finding.

use crate::MADE_BY;
use nodestrap_core::model::finding::Code;

pub fn render() -> String {
    let mut catalog = format!("# {MADE_BY}\n");
    for code in Code::ALL {
        let remedy = if code.remedy().is_empty() { "Nothing needs to be done." } else { code.remedy() };
        catalog += &format!("\n-- {}\n", code.message_id());
        catalog += &format!("Subject: {}\n", code.meaning());
        catalog += "Defined-By: nodestrap\nDocumentation: man:nodestrap(8)\n";
        catalog += &format!("\n{remedy}\nThe code is {}.\n", code.name());
    }
    catalog
}
