# Upgrades a fleet in batches, and stops at the first node that refuses the change or rolls it back.
#
#   ansible-playbook -i INVENTORY -e components=components.toml upgrade.yaml
#
# `components` names the file that `nodestrap components pin` has printed. A second run goes on where the first stopped.
- name: Upgrade kubelet and containerd
  hosts: "{{ nodes | default('all') }}"
  become: true
  gather_facts: false
  # One node goes first, so that a bad version reaches no other.
  serial: "{{ batches | default([1, '10%']) }}"
  max_fail_percentage: 0
  vars:
    components_path: /etc/nodestrap/config.d/components.toml
    verdict: "{{ applied.stdout | default('{}', true) | from_json }}"
    # A change can be in place although the run has failed, as when the cordon could not be lifted.
    is_in_place: "{{ verdict.changed | default([]) | length > 0 and not verdict['taken-back'] | default(false) }}"

  tasks:
    - name: Write the new versions into the config
      ansible.builtin.copy:
        src: "{{ components }}"
        dest: "{{ components_path }}"
        mode: "0600"
        backup: true
      register: written

    # The status is 0 once the node works with the change, 1 if that was refused or rolled back, and 2 for a bad config.
    - name: Apply them
      ansible.builtin.command: nodestrap apply --wait ready --output json
      register: applied
      failed_when: false
      changed_when: is_in_place

    # Otherwise the node would try the change again at its next boot, when nobody watches.
    - name: Put the earlier config back after a failure
      ansible.builtin.copy:
        src: "{{ written.backup_file }}"
        dest: "{{ components_path }}"
        mode: "0600"
        remote_src: true
      when: applied.rc != 0 and not is_in_place and written.backup_file is defined

    - name: Remove the config after a failure, if there was none before
      ansible.builtin.file:
        path: "{{ components_path }}"
        state: absent
      when: applied.rc != 0 and not is_in_place and written.changed and written.backup_file is not defined

    - name: Remove the copy of the earlier config
      ansible.builtin.file:
        path: "{{ written.backup_file }}"
        state: absent
      when: written.backup_file is defined

    - name: Stop at a failure
      ansible.builtin.fail:
        msg: "{{ verdict.finding.summary | default(applied.stderr) }}"
      when: applied.rc != 0
