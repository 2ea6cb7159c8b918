# ansible-playbook -i inventory.yaml fleet.yaml -e wheel=/path/to/swaywatch-VERSION-py3-none-any.whl
- name: Install or upgrade swaywatch, and configure each node
  hosts: swaywatch
  become: true
  gather_facts: false
  # One node first, and no more after a failure, so a bad release never reaches the whole fleet.
  serial: [1, 25%]
  max_fail_percentage: 0
  vars:
    service: "{{ swaywatch_service | default('swaywatch') }}"
    roles_of_a_node: [swaywatch, swaywatch-forward]
    files: "{{ inventory_dir }}/hosts/{{ inventory_hostname }}"
    staging: /var/cache/swaywatch

  tasks:
    - name: Check what was given
      ansible.builtin.assert:
        quiet: true
        that:
          - wheel is defined and wheel is abs and wheel is file
          - files is not directory or (files ~ '/node.yaml') is file
          - service in roles_of_a_node
        fail_msg: >-
          This needs -e wheel=ABSOLUTE_PATH, a node.yaml in any folder {{ files }}, and a
          swaywatch_service that is one of {{ roles_of_a_node | join(', ') }}.

    - name: Copy the installer and the wheel
      ansible.builtin.copy:
        src: "{{ item }}"
        dest: "{{ staging }}/"
        mode: "0644"
      loop: ["{{ playbook_dir }}/../install.sh", "{{ wheel }}"]

    - name: Install the release
      ansible.builtin.command:
        argv: [sh, "{{ staging }}/install.sh", "{{ staging }}/{{ wheel | basename }}"]
      register: installation
      changed_when: installation.stdout is search('^Installed', multiline=true)

    - name: Configure and start the service
      block:
        - name: Copy the node's files
          ansible.builtin.copy:
            src: "{{ item }}"
            dest: /etc/swaywatch/
            group: swaywatch
            mode: "0640"
            backup: true
          loop: "{{ query('fileglob', files ~ '/*') }}"
          diff: false # one of them is a password
          register: copies

        - name: Run the service, now and at each boot
          ansible.builtin.systemd:
            name: "{{ service }}"
            enabled: true
            state: "{{ 'restarted' if copies is changed else 'started' }}"

      rescue:
        - name: Put back the files from before
          ansible.builtin.command:
            argv: [mv, "{{ item.backup_file }}", "{{ item.dest }}"]
          loop: "{{ copies.results | selectattr('backup_file', 'defined') }}"
          loop_control:
            label: "{{ item.dest }}"
          changed_when: true

        - name: Read why it did not start
          ansible.builtin.command: journalctl --lines 5 --output cat --identifier {{ service }}
          register: journal
          changed_when: false

        - name: Run the service as before
          ansible.builtin.systemd:
            name: "{{ service }}"
            state: restarted
          failed_when: false

        - name: Stop here
          ansible.builtin.fail:
            msg: "{{ service }} did not start, and has its earlier files back. {{ journal.stdout }}"

    - name: Turn off the other role
      ansible.builtin.systemd:
        name: "{{ roles_of_a_node | difference([service]) | first }}"
        enabled: false

    - name: Remove the copies of earlier files, which may hold a password
      ansible.builtin.file:
        path: "{{ item }}"
        state: absent
      loop: "{{ copies.results | selectattr('backup_file', 'defined') | map(attribute='backup_file') }}"
