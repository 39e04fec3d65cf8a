--- !<tag:barectf.org,2020/3/config>
trace:
  type:
    $include: [stdint.yaml, stdmisc.yaml]
    native-byte-order: little-endian
    clock-types:
      realtime:
        frequency: 1000000000
        origin-is-unix-epoch: true
        $c-type: uint64_t
    data-stream-types:
      default:
        $is-default: true
        $default-clock-type-name: realtime
        $features:
          packet:
            sequence-number-field-type: true
        event-record-types:
          reading:
            payload-field-type:
              class: structure
              members:
                - sensor: string
                - number: uint32
                - millivolts: int32
